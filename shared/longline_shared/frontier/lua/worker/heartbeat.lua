-- Keep a worker's leases alive, and take back any that it does not name: those that never reached
-- it, and those that it gave up.
--
-- args: worker; and either held (the tokens of its leases and permits) with lease_timeout, or
--   leaving
-- result: true if there is more to take back, for which it must be called again

local recover = require('recover')

if args.leaving then return commit((select(2, recover.dismiss(args.worker, false)))) end
call('ZADD', P .. 'workers', now + args.lease_timeout, args.worker)
local _, has_more = recover.all_but(args.worker, args.held, false)
return commit(has_more)

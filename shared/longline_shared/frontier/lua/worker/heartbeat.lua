-- Keep a worker's leases alive, and take back any that it does not name: those that never reached
-- it, and those that it gave up.
--
-- args: worker; and either held (the tokens of its leases and permits) with lease_timeout, or
--   leaving
-- result: how many leases went back

local recover = require('recover')

if args.leaving then return commit(recover.dismiss(args.worker, false)) end
call('ZADD', P .. 'workers', now + args.lease_timeout, args.worker)
return commit(recover.all_but(args.worker, args.held, false))

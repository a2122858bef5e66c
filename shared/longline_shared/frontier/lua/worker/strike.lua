-- A worker is about to run a suspect request alone. If the worker dies now, this is the cause.
--
-- args: worker; token; strikes (how many the entry had when it was leased)
-- result: whether the worker still holds the lease

local entry = require('entry')

local stored = call('HGET', P .. 'leases:' .. args.worker, args.token)
if not stored then return commit(false) end
local lease, data = unpacked(stored)
if entry.strikes(data) == args.strikes then
  call('HSET', P .. 'leases:' .. args.worker, args.token, pack(lease, entry.with_strike(data)))
end
return commit(true)

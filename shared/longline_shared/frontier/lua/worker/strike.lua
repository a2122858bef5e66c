-- A worker is about to try a suspect request. If the worker dies now, these strikes stand.
--
-- args: worker; token; strikes
-- result: whether the worker still holds the lease

local entry = require('entry')

local stored = call('HGET', P .. 'leases:' .. args.worker, args.token)
if not stored then return commit(false) end
local lease, data = unpacked(stored)
lease.strikes = lease.strikes or entry.strikes(data) -- For if it is handed back instead.
call('HSET', P .. 'leases:' .. args.worker, args.token, pack(lease, entry.with_strikes(data, args.strikes)))
return commit(true)

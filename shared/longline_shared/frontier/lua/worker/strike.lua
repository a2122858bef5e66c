--@include recover
-- A worker is about to run a suspect request alone. If the worker dies now, this is the cause.
--
-- args: worker; token; strikes (how many the entry had when it was leased)
-- result: whether the worker still holds the lease

local stored = call('HGET', P .. 'leases:' .. args.worker, args.token)
if not stored then return reply(false) end
local lease, entry = unpacked(stored)
if entry:byte(2) == args.strikes then
  call('HSET', P .. 'leases:' .. args.worker, args.token, pack(lease, with_strike(entry)))
end
return reply(true)

-- Take back the leases of one worker whose heartbeats have stopped, or a part if they are many.
--
-- args: lease_timeout; dead (true if the caller knows that no worker is left alive); blame
-- result: {worker, leases (how many were taken back)}, or false if there is none

local recover = require('recover')

local swept, calm = unpack(call('HMGET', P .. 'state', 'swept', 'calm'))
calm = tonumber(calm) or 0
-- A gap between sweeps may be an outage, in which no worker could have sent a heartbeat.
if now - (tonumber(swept) or 0) > args.lease_timeout * 0.6 then calm = now + args.lease_timeout end
call('HSET', P .. 'state', 'swept', now, 'calm', calm)
if now < calm and not args.dead then return commit(false) end

local worker = call('ZRANGEBYSCORE', P .. 'workers', '-inf', args.dead and '+inf' or now, 'LIMIT', 0, 1)[1]
return commit(worker and {worker = worker, leases = (recover.dismiss(worker, args.blame))} or false)

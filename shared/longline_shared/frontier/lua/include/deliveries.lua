-- Home shard. The `finished` messages that webhooks have yet to accept. They outlive their runs.
--
-- A delivery has `id`, `appid`, `url`, `event`, `since`, `tries` and `stage`. It is always in the
-- line of its stage and app, and that app in the stage's turns, no later than the line's first is due.

local deliveries = {}

local RECORDS = P .. 'deliveries'

function deliveries.turns(stage)
  return RECORDS .. ':' .. stage
end

function deliveries.line(stage, appid)
  return RECORDS .. ':' .. stage .. ':' .. appid
end

function deliveries.load(id)
  local stored = call('HGET', RECORDS, id)
  return stored and unpacked(stored)
end

function deliveries.put(delivery, due)
  call('HSET', RECORDS, delivery.id, pack(delivery))
  call('ZADD', deliveries.line(delivery.stage, delivery.appid), due, delivery.id)
  call('ZADD', deliveries.turns(delivery.stage), 'LT', due, delivery.appid)
end

function deliveries.remove(delivery)
  local line = deliveries.line(delivery.stage, delivery.appid)
  call('HDEL', RECORDS, delivery.id)
  call('ZREM', line, delivery.id)
  if call('EXISTS', line) == 0 then call('ZREM', deliveries.turns(delivery.stage), delivery.appid) end
end

function deliveries.add(run, event)
  for i, url in ipairs(call('LRANGE', P .. 'webhooks:' .. run.id, 0, -1)) do
    local id = ('msg_%s_%d_%d'):format(run.id, now, i)
    deliveries.put({id = id, appid = run.appid, url = url, event = event, since = now, tries = 0, stage = 'first'}, now)
  end
end

return deliveries

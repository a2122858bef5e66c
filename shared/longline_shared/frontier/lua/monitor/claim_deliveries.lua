-- Home shard. Settle the tries that a monitor has made, then lease it deliveries that are due, with
-- the apps taking turns. A lease is only a later due time, so a monitor that dies holds nothing.
--
-- args: settled (see EndedTry in ../../deliveries.py); stage; count; lease (milliseconds); busy (by
--   app, the tries that the monitor has under way); share (the most that an app may have)
-- result: {now, deliveries, wait (milliseconds until more are due, if any are waiting)}

local deliveries = require('deliveries')

for _, try in ipairs(args.settled) do
  local delivery = deliveries.load(try.id)
  -- After a lapsed lease, it is for the later try to say when the next is due.
  if delivery and (not try.pause or delivery.tries == try.number) then
    deliveries.remove(delivery)
    delivery.stage = 'again'
    if try.pause then deliveries.put(delivery, now + floor(try.pause * 1000)) end
  end
end

local TURNS, busy, taken = deliveries.turns(args.stage), args.busy, {}

-- The app whose turn is next among those with room, and when that is.
local function next_app()
  for place = 0, math.huge do
    local appid, turn = unpack(call('ZRANGE', TURNS, place, place, 'WITHSCORES'))
    if not appid or (busy[appid] or 0) < args.share then return appid, tonumber(turn) end
  end
end

local function take_turn(appid)
  local line = deliveries.line(args.stage, appid)
  local id = call('ZRANGEBYSCORE', line, '-inf', now, 'LIMIT', 0, 1)[1]
  local delivery = id and deliveries.load(id)
  if delivery then
    delivery.tries, busy[appid] = delivery.tries + 1, (busy[appid] or 0) + 1
    deliveries.put(delivery, now + args.lease)
    taken[#taken + 1] = delivery
  elseif id then
    call('ZREM', line, id)
  end
  local due = first_score(line)
  if due == math.huge then return call('ZREM', TURNS, appid) end
  -- The fraction puts it behind those that have been served less in this millisecond.
  call('ZADD', TURNS, max(due, now + (busy[appid] or 0) / (args.share + 1)), appid)
end

local appid, turn = next_app()
for _ = 1, args.count do
  if not appid or turn >= now + 1 then break end
  take_turn(appid)
  appid, turn = next_app()
end
return commit({now = now, deliveries = taken, wait = turn and max(floor(turn) - now, 0)})

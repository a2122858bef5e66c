-- Lanes that have left their rotation to wait for their origin, so that the budget's other origins
-- go on. An alarm wakes them, or the end of the fetch that they wait for.

local names, lanes, schedule, claims = require('names'), require('lanes'), require('schedule'), require('claims')
local waiters = {}

local ALARMS = P .. 'alarms'
local AT_ONCE, SAMPLE, MORE_AFTER = 50, 20, 5

local function key_of(origin)
  return P .. 'waiters:' .. origin
end

-- Wait until `time`, or without one, for `wake`. Lanes that have a `deadline` wait in its order,
-- and the others by priority and then by turn.
function waiters.add(lane, budget, origin, time, deadline)
  local _, _, priority = names.parse_track(lane)
  call('ZADD', key_of(origin), deadline or schedule.next_turn() - priority, lane)
  lanes.close(lane, budget)
  call('ZREM', ALARMS, 'more ' .. origin) -- The origin is shut again, so the others may sleep on.
  if time then call('ZADD', ALARMS, 'LT', time, 'origin ' .. origin) end
end

function waiters.first_deadline(origin)
  return first_score(key_of(origin))
end

-- A lane that has waited goes before every other budget of its track.
local function reopen(lane)
  local budget = lanes.budget_of(lane)
  if not budget then return end
  lanes.open(lane, budget, true)
  local track = names.parse_lane(lane)
  local _, spider = names.parse_track(track)
  if claims.first_two(spider, budget) == track then schedule.add(track, budget, 0) end
end

-- Wake the first few, and the rest by an alarm, unless one of these finds that it must wait again.
-- An origin in trouble has one probe to give. Unless some have run out of patience, it goes to any
-- one of them, so that one crawl's broken URLs cannot speak for all. Returns how many it woke.
function waiters.wake(origin, is_in_trouble)
  local key = key_of(origin)
  local woken = call('ZRANGEBYSCORE', key, '-inf', is_in_trouble and now or '+inf', 'LIMIT', 0, AT_ONCE)
  if not woken[1] then woken = call('ZRANDMEMBER', key, 1) end
  if not woken[1] then return 0 end
  call('ZREM', key, unpack(woken))
  for _, lane in ipairs(woken) do reopen(lane) end
  if call('EXISTS', key) == 1 then call('ZADD', ALARMS, now + MORE_AFTER, 'more ' .. origin) end
  return #woken
end

-- About how many entries wait, over all crawls.
function waiters.backlog(origin)
  local sample, total = call('ZRANDMEMBER', key_of(origin), SAMPLE), 0
  for _, lane in ipairs(sample) do total = total + lanes.length(lane) end
  return total > 0 and total * call('ZCARD', key_of(origin)) / #sample or 0
end

return waiters

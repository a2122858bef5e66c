-- The line of tracks that have work for a budget. Only the first claim is scheduled, so a lease
-- costs the same however many crawls share a domain.

local names, schedule = require('names'), require('schedule')
local claims = {}

local function key_of(spider, budget)
  return P .. 'claims:' .. spider .. ':' .. budget
end

-- The tracks of the first claim and the second.
function claims.first_two(spider, budget)
  local tracks = call('ZRANGE', key_of(spider, budget), '0', '1')
  return tracks[1], tracks[2]
end

function claims.schedule_first(spider, budget)
  local track = claims.first_two(spider, budget)
  if track then schedule.add(track, budget, now) end
end

function claims.add(track, budget)
  local _, spider, priority = names.parse_track(track)
  local key = key_of(spider, budget)
  if call('ZADD', key, 'NX', schedule.next_turn() - priority, track) == 1
    and call('ZRANK', key, track) == 0 then
    schedule.add(track, budget, now)
  end
end

function claims.drop(track, budget)
  local _, spider = names.parse_track(track)
  schedule.remove(track, budget)
  if call('ZREM', key_of(spider, budget), track) == 1 then claims.schedule_first(spider, budget) end
end

-- Send a track that has just been served behind the others of its priority.
function claims.give_way(track, budget)
  local _, spider, priority = names.parse_track(track)
  call('ZADD', key_of(spider, budget), 'XX', schedule.next_turn() - priority, track)
  claims.schedule_first(spider, budget)
end

-- Let other crawls have the budget until the Redis monitor finds that this run can go on.
function claims.park(track, budget)
  call('SADD', P .. 'parked:' .. names.run_of(track), track .. ' ' .. budget)
  claims.drop(track, budget)
end

-- Put up to `count` of a run's parked claims back. Returns how many.
function claims.unpark(run_id, count)
  local parked = call('SPOP', P .. 'parked:' .. run_id, count)
  for _, claim in ipairs(parked) do
    local track, budget = claim:match('^(.+) (%S+)$')
    if call('EXISTS', P .. 'lanes:' .. track .. ':' .. budget) == 1 then claims.add(track, budget) end
  end
  return #parked
end

return claims

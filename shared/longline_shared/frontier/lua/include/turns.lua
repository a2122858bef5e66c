-- Taking turns: each of a spider's tracks that is due gets a visit, the highest priority first.

local names, schedule = require('names'), require('schedule')
local turns = {}

local MAX_STEPS = 200

-- Call `visit(track, budget, its scheduled time)` while `has_room()`. A visit must move the budget
-- in the schedule or take from it, and may return what it cost in further steps.
-- Returns true if work is left.
function turns.take(spider, has_room, visit)
  local waiting, due = P .. 'tracks:' .. spider .. schedule.own, P .. 'turns:' .. spider .. schedule.own
  for _, track in ipairs(call('ZRANGEBYSCORE', waiting, '-inf', now, 'LIMIT', 0, MAX_STEPS)) do
    local _, _, priority = names.parse_track(track)
    call('ZADD', due, 'NX', schedule.next_turn() - priority, track)
    call('ZREM', waiting, track)
  end
  local steps = 0
  while steps < MAX_STEPS do
    local track, next_track = unpack(call('ZRANGE', due, '0', '1'))
    if not track then return false end
    local budget, score = unpack(call('ZRANGE', P .. 'ready:' .. track .. schedule.own, '0', '0', 'WITHSCORES'))
    local scheduled = tonumber(score)
    if not scheduled or scheduled > now then
      call('ZREM', due, track)
      if scheduled then call('ZADD', waiting, 'LT', scheduled, track) end
    elseif not has_room() then
      return true
    else
      steps = steps + (visit(track, budget, scheduled) or 0)
      local _, _, priority = names.parse_track(track)
      if next_track then call('ZADD', due, schedule.next_turn() - priority, track) end
    end
    steps = steps + 1
  end
  return true
end

return turns

-- Taking turns: each of a spider's tracks that is due gets a visit, the highest priority first.

local names, schedule = require('names'), require('schedule')
local turns = {}

local MAX_STEPS, MOST_AHEAD = 128, 16

-- Visit the budgets that were read together, for as long as that reading holds. Returns the steps.
local function visit_due(track, ready, has_room, visit, most)
  local steps, additions = 0, schedule.additions
  for i = 1, #ready, 2 do
    local scheduled = tonumber(ready[i + 1])
    if scheduled > now then break end
    steps = steps + 1 + (visit(track, ready[i], scheduled) or 0)
    if steps >= most or schedule.additions ~= additions or not has_room() then break end
  end
  return steps
end

-- Call `visit(track, budget, its scheduled time)` while `has_room()`. A visit must move the budget
-- in the schedule or take from it, and may return what it cost in further steps.
-- Returns true if work is left.
function turns.take(spider, has_room, visit)
  local waiting, due = P .. 'tracks:' .. spider .. schedule.own, P .. 'turns:' .. spider .. schedule.own
  for _, track in ipairs(call('ZRANGEBYSCORE', waiting, '-inf', digits[now], 'LIMIT', '0', digits[MAX_STEPS])) do
    local _, _, priority = names.parse_track(track)
    call('ZADD', due, 'NX', schedule.next_turn() - priority, track)
    call('ZREM', waiting, track)
  end
  local steps = 0
  while steps < MAX_STEPS do
    local track, next_track = unpack(call('ZRANGE', due, '0', '1'))
    if not track then return false end
    -- A track that has no rival reads ahead, and the further the longer it has gone on.
    local ahead = not next_track and has_room() and min(steps, MOST_AHEAD - 1) or 0
    local ready = call('ZRANGE', P .. 'ready:' .. track .. schedule.own, '0', digits[ahead], 'WITHSCORES')
    local scheduled = tonumber(ready[2])
    if not scheduled or scheduled > now then
      call('ZREM', due, track)
      if scheduled then call('ZADD', waiting, 'LT', ready[2], track) end
      steps = steps + 1
    elseif not has_room() then
      return true
    else
      steps = steps + visit_due(track, ready, has_room, visit, MAX_STEPS - steps)
      if next_track then
        local _, _, priority = names.parse_track(track)
        call('ZADD', due, schedule.next_turn() - priority, track)
      end
    end
  end
  return true
end

return turns

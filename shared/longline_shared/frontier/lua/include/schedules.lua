-- Home shard. The schedule of a series. See Schedule in ../../series.py.
--
-- A schedule is a source of commands with a cursor, like a topic, so a turn that is replayed is
-- applied once. It also has `size` (how many commands it has), `position` (where its next turn
-- begins) and, from a turn's claim to its end, `turn_size`.

local series = require('series')
local schedules = {}

function schedules.of(name)
  return (series.load(name) or {}).schedule
end

-- Have it looked at when its next turn or its deadline comes. A claimed turn has its own time.
function schedules.arm(name)
  local schedule = schedules.of(name)
  if not schedule or schedule.turn_size then return end
  local deadline = schedule.expires > 0 and schedule.expires or math.huge
  local time = min(schedule.is_paused and math.huge or schedule.next, deadline)
  if time == math.huge then return call('ZREM', P .. 'schedules', name) end
  call('ZADD', P .. 'schedules', digits[time], name)
end

-- `opening` is an Opening of ../../cursors.py. A command takes the place of one with the same seeds.
function schedules.set(opening, is_paused)
  local own, wanted = series.change(opening.name), opening.schedule
  if not (own.schedule or wanted.commands[1]) then return end
  own.schedule = own.schedule or {
    id = opening.id, size = 0, position = 0, expires = 0, is_paused = is_paused, is_tracked = opening.rules ~= nil,
  }
  local schedule = own.schedule
  local key = P .. 'commands:' .. schedule.id
  for _, command in ipairs(wanted.commands) do
    local seeds, text = unpack(command)
    if call('HSETNX', key, seeds, digits[schedule.size]) == 1 then schedule.size = schedule.size + 1 end
    call('HSET', key, call('HGET', key, seeds), text)
  end
  schedule.timing, schedule.next = wanted.timing, wanted.next
  schedules.arm(opening.name)
end

function schedules.set_deadline(name, expires)
  series.change(name).schedule.expires = expires
  schedules.arm(name)
end

-- `state` is that of a run. Returns whether there is a schedule that this has changed.
function schedules.set_state(name, state)
  local schedule = schedules.of(name)
  if not schedule or state ~= 'closed' and schedule.is_paused == (state == 'paused') then return false end
  local own = series.change(name)
  if state == 'closed' then
    own.schedule = nil
    call('UNLINK', P .. 'commands:' .. schedule.id)
    call('ZREM', P .. 'schedules', name)
    call('SADD', P .. 'ended_schedules', schedule.id)
  else
    schedule.is_paused = state == 'paused'
    schedules.arm(name)
  end
  return true
end

return schedules

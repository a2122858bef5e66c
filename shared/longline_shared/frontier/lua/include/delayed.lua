-- Entries that wait for a time, such as a retry's, before they join their lane.

local names, schedule, lanes = require('names'), require('schedule'), require('lanes')
local delayed = {}

local DUE_AT_ONCE = 25

function delayed.push(lane, entries, time)
  local run_id, spider = names.parse_track(lane)
  for _, data in ipairs(entries) do
    call('ZADD', P .. 'delayed:' .. run_id, time, pack({lane, data, schedule.next_turn()}))
  end
  call('ZADD', P .. 'alarms', 'LT', time, 'run ' .. run_id)
  schedule.tell_workers(spider)
end

-- Move the entries that are due to their lanes, and set an alarm for the next. Returns how many.
function delayed.release(run_id)
  local key = P .. 'delayed:' .. run_id
  local due = call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, DUE_AT_ONCE)
  for _, member in ipairs(due) do
    local lane, data = unpack(unpacked(member))
    lanes.push(lane, {data}, false)
    call('ZREM', key, member)
  end
  local later = first_score(key)
  if later < math.huge then call('ZADD', P .. 'alarms', later, 'run ' .. run_id) end
  return #due
end

return delayed

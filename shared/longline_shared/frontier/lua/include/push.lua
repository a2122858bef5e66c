--@include runs lanes rules
-- Putting entries into a lane, at once or after a delay.

local function push(lane, entries, front)
  if call(front and 'LPUSH' or 'RPUSH', P .. 'lane:' .. lane, unpack(entries)) == #entries then
    local _, _, domain, origin = parse_lane(lane)
    local budget = budget_of(domain, origin)
    call('HSET', site_key(lane), lane, budget)
    open_lane(lane, budget)
  end
end

local function push_later(lane, entries, time)
  local id, spider = lane:match('^(%S+) (%S+)')
  for _, entry in ipairs(entries) do
    call('ZADD', P .. 'delayed:' .. id, time, pack({lane, entry, next_turn()}))
  end
  call('ZADD', P .. 'alarms', 'LT', time, 'run ' .. id)
  woken[spider] = true
end

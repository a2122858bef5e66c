-- Work that falls due at a time: delayed entries, and lanes that wait for their origin.

local health, run_shards = require('health'), require('run_shards')
local alarms = {}

local AT_ONCE, MOST_MOVED = 20, 75

function alarms.ring()
  local moved = 0 -- Lanes and entries. An alarm that is left stays due.
  for _, alarm in ipairs(call('ZRANGEBYSCORE', P .. 'alarms', '-inf', digits[now], 'LIMIT', '0', digits[AT_ONCE])) do
    if moved >= MOST_MOVED then return end
    local kind, name = alarm:match('^(%S+) (.+)$')
    call('ZREM', P .. 'alarms', alarm)
    if kind ~= 'run' then
      moved = moved + health.wake(name)
    elseif run_shards.accepts(run_shards.load(name)) then
      moved = moved + require('delayed').release(name)
    end
  end
end

return alarms

-- Work that falls due at a time: delayed entries, and lanes that wait for their origin.

local delayed, health, run_shards = require('delayed'), require('health'), require('run_shards')
local alarms = {}

local AT_ONCE = 20

function alarms.ring()
  for _, alarm in ipairs(call('ZRANGEBYSCORE', P .. 'alarms', '-inf', now, 'LIMIT', 0, AT_ONCE)) do
    local kind, name = alarm:match('^(%S+) (.+)$')
    call('ZREM', P .. 'alarms', alarm)
    if kind ~= 'run' then
      health.wake(name)
    elseif run_shards.accepts(run_shards.load(name)) then
      delayed.release(name)
    end
  end
end

return alarms

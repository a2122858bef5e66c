-- Work that falls due at a time: delayed entries, and lanes that wait for their origin.

local delayed, origins, run_shards = require('delayed'), require('origins'), require('run_shards')
local alarms = {}

local AT_ONCE = 20

function alarms.ring()
  for _, alarm in ipairs(call('ZRANGEBYSCORE', P .. 'alarms', '-inf', now, 'LIMIT', 0, AT_ONCE)) do
    local kind, name = alarm:match('^(%S+) (.+)$')
    call('ZREM', P .. 'alarms', alarm)
    if kind == 'origin' then
      origins.end_robots_wait(name)
    elseif kind == 'waiters' then
      origins.wake_waiters(name)
    elseif run_shards.accepts(run_shards.load(name)) then
      delayed.release(name)
    end
  end
end

return alarms

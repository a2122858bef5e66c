-- Home shard. Give a monitor the turns of schedules that are due. A turn waits for a run that is under
-- way, and is offered again, with the same commands, until end_turn.lua is called.
--
-- args: lease_timeout
-- result: {now, turns (each a name and its schedule), wait (milliseconds until the next is due),
--   ended (some ids from `ended_schedules`)}

local run_records, schedules, series = require('run_records'), require('schedules'), require('series')

local DUE, AT_ONCE, RECHECK = P .. 'schedules', 20, 30000

local function claim(name, schedule)
  local run = run_records.latest(name)
  if not schedule.turn_size then
    if schedule.expires > 0 and schedule.expires <= now then return not schedules.set_state(name, 'closed') end
    if run and not run_records.has_finished(run) then
      call('ZADD', DUE, now + RECHECK, name) -- Its `finished` brings that forward.
      return false
    end
    series.change(name).schedule.turn_size = schedule.size
  end
  call('ZADD', DUE, now + args.lease_timeout, name)
  return true
end

local turns = {}
for _, name in ipairs(call('ZRANGEBYSCORE', DUE, '-inf', now, 'LIMIT', 0, AT_ONCE)) do
  local schedule = schedules.of(name)
  if claim(name, schedule) then turns[#turns + 1] = {name, schedule} end
end
local wait = min(first_score(DUE) - now, args.lease_timeout)
return commit({now = now, turns = turns, wait = wait, ended = call('SRANDMEMBER', P .. 'ended_schedules', AT_ONCE)})

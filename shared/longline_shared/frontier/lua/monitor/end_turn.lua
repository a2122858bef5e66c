-- Home shard. A turn's commands have been applied, so its schedule moves on to the next.
--
-- args: name, id and position (of the turn); was (when it fell due); next
-- result: true

local schedules, series = require('schedules'), require('series')

local schedule = schedules.of(args.name)
if schedule and schedule.id == args.id and schedule.position == args.position and schedule.turn_size then
  series.change(args.name)
  schedule.position, schedule.turn_size = schedule.position + schedule.turn_size, nil
  if schedule.next == args.was then schedule.next = args.next end -- Or else a command has set it.
  schedules.arm(args.name)
end
return commit(true)

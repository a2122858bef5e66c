-- Home shard. Make an action's change, queue the job that answers it, and move the cursor.
--
-- args: runs, with their new state and its reason; cursor, if a command asked for it; and in an
--   action's last call: rule ({field, value}), command, position, and earlier (the runs that earlier
--   calls changed for it)
-- result: the records of the runs that changed, or false if the cursor is stale

local run_records, cursors, rules = require('run_records'), require('cursors'), require('rules')

if args.cursor and cursors.is_stale(args.cursor) then return commit(false) end

local changed, ids = {}, {}
for _, id in ipairs(args.runs) do
  local run = run_records.load(id)
  if run and run_records.set_state(run, args.state, args.reason) then
    changed[#changed + 1], ids[#ids + 1] = run, id
  end
end
if args.rule then rules.set(args.rule.field, args.rule.value) end
if args.command then
  for _, id in ipairs(args.earlier) do ids[#ids + 1] = id end
  run_records.add_job({kind = 'action', command = args.command, runs = ids})
  cursors.advance(args.cursor, args.position)
end
return commit(changed)

-- Home shard. Make an action's change, queue the job that answers it, and move the cursor.
--
-- args: the fields of Change in ../../cursors.py, with some of its runs and series; cursor, if a
--   command asked for it; and in an action's last call: command, position, and earlier (the ids of
--   the runs, and the schedules, that earlier calls changed for it)
-- result: {runs (their records), schedules} that changed, or false if the cursor is stale

local run_records, cursors, rules = require('run_records'), require('cursors'), require('rules')
local archive = require('archive')

-- It counts as new seeds, so that the run finishes again.
local function retry(run)
  if run.retriable then archive.reopen(run) end
  if run.state == 'closed' then return false end
  run.retries, run.version, run.fed, run.fed_at = (run.retries or 0) + 1, run.version + 1, run.fed + 1, now
  run_records.set_patience(run, args.patience)
  if run.job then require('seats').reopen(run) end
  request_review(run.id)
  return true
end

local function change(run)
  if args.retry then return retry(run) end
  return run_records.set_state(run, args.state, args.reason)
end

if args.cursor and cursors.is_stale(args.cursor) then return commit(false) end

local earlier = args.earlier or {runs = {}, schedules = {}}
local changed = {runs = {}, schedules = {}}

local function change_run(run)
  if run and change(run) then
    table.insert(changed.runs, run)
    table.insert(earlier.runs, run.id)
  end
end

for _, id in ipairs(args.runs) do change_run(run_records.load(id)) end
for _, name in ipairs(args.series or {}) do
  change_run(run_records.latest(name)) -- Its schedule may have opened it just now.
  if require('schedules').set_state(name, args.state) then
    table.insert(changed.schedules, name)
    table.insert(earlier.schedules, name)
  end
  if args.forget then require('series').forget_memory(name) end
end
if args.rule then rules.set(args.rule.field, args.rule.value) end
if args.command then
  local schedules = earlier.schedules[1] and earlier.schedules
  run_records.add_job({kind = 'action', command = args.command, runs = earlier.runs, schedules = schedules})
  cursors.advance(args.cursor, args.position)
end
return commit(changed)

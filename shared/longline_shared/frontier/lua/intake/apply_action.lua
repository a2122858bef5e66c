-- Home shard. Make an action's change, queue the job that answers it, and move the cursor.
--
-- args: runs, with their new state and its reason, or with retry and any patience; cursor, if a
--   command asked for it; and in an action's last call: rule ({field, value}), command, position,
--   and earlier (the runs that earlier calls changed for it)
-- result: the records of the runs that changed, or false if the cursor is stale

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

local changed, ids = {}, {}
for _, id in ipairs(args.runs) do
  local run = run_records.load(id)
  if run and change(run) then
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

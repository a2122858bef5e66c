-- Home shard. Count the seeds that have been admitted, let their runs finish, and move the cursor.
--
-- args: cursor; position; is_overflow (whether the source is the overflow topic); runs (see Seeded
--   in ../../cursors.py)
-- result: false if the cursor is stale, or if Redis has lost a run that open_runs.lua opened

local run_records, cursors = require('run_records'), require('cursors')

if cursors.is_stale(args.cursor) then return commit(false) end
for _, seeded in ipairs(args.runs) do
  if not run_records.load(seeded.id) then return commit(false) end
end

for _, seeded in ipairs(args.runs) do
  local run = run_records.load(seeded.id)
  run.seeds, run.more, run.copied = run.seeds + seeded.seeds, seeded.more, seeded.version
  run.feeders[args.cursor.source], run.fed_at = nil, now
  request_review(run.id)
end
cursors.advance(args.cursor, args.position)
if args.is_overflow then call('HSET', P .. 'state', 'drained', args.position) end
return commit(true)

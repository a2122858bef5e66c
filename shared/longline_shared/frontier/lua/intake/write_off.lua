-- Count as failed a run's requests that the overflow topic has lost, and stop waiting for them.
--
-- args: run; spilled (this shard's count when the loss was found); lost; read (the topic's offset
--   up to which all has come back); place (of the one record that says so, or empty)
-- result: false, with nothing changed, if the shard's count has moved since

local run_shards = require('run_shards')

local run = run_shards.load(args.run)
if not run or run.spilled ~= args.spilled then return commit(false) end
run.spilled, run.spilled_to = run.spilled - args.lost, min(run.spilled_to, args.read)
run.failed, run.review = run.failed + args.lost, true
if args.place ~= '' then require('results').add(run, 'failed', args.place) end
run_shards.count_admitted(run, args.lost)
run_shards.count_ended(run, args.lost)
return commit(true)

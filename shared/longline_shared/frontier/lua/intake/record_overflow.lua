-- Move this shard's place in a source past requests for which there was no room, and count what
-- became of them.
--
-- args: source, first and last (as for ../worker/admit.lua); overflowed and failed (each run's
--   count); offset (the overflow topic's, after them)
-- result: true. If the shard is already past `first`, nothing changes.

local run_shards = require('run_shards')

if (tonumber(call('HGET', P .. 'marks', args.source)) or -1) >= args.first then return commit(true) end
call('HSET', P .. 'marks', args.source, args.last)
call('HDEL', P .. 'marks', 'spilling ' .. args.source)
for id, count in pairs(args.overflowed) do
  local run = run_shards.load(id)
  if run then run.spilled, run.spilled_to = run.spilled + count, max(run.spilled_to, args.offset) end
end
for id, count in pairs(args.failed) do
  local run = run_shards.load(id)
  if run then run.failed, run.review = run.failed + count, true end
end
return commit(true)

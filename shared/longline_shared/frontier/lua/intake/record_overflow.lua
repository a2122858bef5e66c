--@include runs
-- Move a source's mark past requests for which there was no room, and count what became of them.
--
-- args: source, first and last (as for admit.lua); spilled and failed (each run's count);
--   spilled_to (the overflow topic's offset after them)
-- result: true. If the mark is already past `first`, nothing changes.

if (tonumber(call('HGET', P .. 'marks', args.source)) or -1) >= args.first then return reply(true) end
call('HSET', P .. 'marks', args.source, args.last)
call('HDEL', P .. 'marks', 'spilling ' .. args.source)
for id, count in pairs(args.spilled) do
  local run = load_run(id)
  if run then run.spilled, run.spilled_to = run.spilled + count, max(run.spilled_to, args.spilled_to) end
end
for id, count in pairs(args.failed) do
  local run = load_run(id)
  if run then run.failed, run.review = run.failed + count, true end
end
return reply(true)

--@include runs seen caps
-- End leases whose children are in the frontier and whose records the sink has confirmed.
--
-- args: worker; outcomes (see Outcome in ../leases.py)
-- result: true. A lease that the worker no longer holds changes no counter.

local LEASES = P .. 'leases:' .. args.worker

local function acknowledge(stored, _, page, sign, items, failed, skipped, duplicates, spilled, spilled_to)
  local lease, entry = unpacked(stored)
  local run = load_run(lease.lane:match('^%S+'))
  if not run then return end
  run.pages, run.items, run.progress = run.pages + page, run.items + items, now
  run.failed, run.skipped = run.failed + failed, run.skipped + skipped
  run.duplicates = run.duplicates + duplicates
  run.spilled, run.spilled_to = run.spilled + spilled, max(run.spilled_to, spilled_to)
  give_back_place(run, lease, page == 1)
  count_ended(run, 1)
  hold(run, entry, -1)
  if sign ~= 0 then note_seen(run, entry, sign) end
end

local tokens = {}
for i, outcome in ipairs(args.outcomes) do tokens[i] = outcome[1] end
for i, stored in ipairs(call('HMGET', LEASES, unpack(tokens))) do
  if stored then acknowledge(stored, unpack(args.outcomes[i])) end
end
call('HDEL', LEASES, unpack(tokens))
return reply(true)

-- End leases whose children are in the frontier and whose records the sink has confirmed, and
-- put those back that must wait for their site.
--
-- args: worker; outcomes (see Outcome in ../../leases.py)
-- result: true. A lease that the worker no longer holds changes no counter.

local names, quotas, seen = require('names'), require('quotas'), require('seen')
local run_shards, references = require('run_shards'), require('references')
local recover, retries, awaited = require('recover'), require('retries'), require('awaited')

local LEASES = P .. 'leases:' .. args.worker

local function acknowledge(stored, outcome)
  if outcome.postponed then return recover.lease(stored, outcome) end
  local lease, data = unpacked(stored)
  local run = run_shards.load(names.run_of(lease.lane))
  if not run then return end
  for counter, count in pairs(outcome.counts) do run[counter] = (run[counter] or 0) + count end
  run.progress, run.spilled_to = now, max(run.spilled_to, outcome.overflow_offset or 0)
  quotas.settle(run, lease, outcome.counts.pages)
  run_shards.count_ended(run, 1)
  references.add(run, data, -1)
  if not run_shards.accepts(run) then
    if outcome.again then run.retryable = (run.retryable or 0) + 1 end
  elseif outcome.again then
    retries.add(run, lease.lane, data, outcome.again)
    if run.awaits then awaited.end_if_overdue(run, (select(4, names.parse_lane(lease.lane)))) end
  elseif outcome.seen == 'fetched' then
    retries.forget(run, data)
  end
  if outcome.seen ~= 'waiting' then seen.note_ended(run, data, outcome.seen == 'failed') end
end

local tokens = {}
for i, outcome in ipairs(args.outcomes) do tokens[i] = outcome.token end
for i, stored in ipairs(call('HMGET', LEASES, unpack(tokens))) do
  if stored then acknowledge(stored, args.outcomes[i]) end
end
call('HDEL', LEASES, unpack(tokens))
return commit(true)

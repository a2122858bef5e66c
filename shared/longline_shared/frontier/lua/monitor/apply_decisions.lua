-- Home shard. Carry out what a review of each run found.
--
-- args: decisions (see RunDecision in ../../reviews.py)
-- result: true. A decision on a run that has changed since its review does nothing.

local run_records, archive = require('run_records'), require('archive')

-- Give what is left of `max_pages` to the shards that have run out of quota.
local function share_out(run, quotas)
  local pool = run.max_pages
  for i, quota in ipairs(quotas) do
    run.grants[i] = run.grants[i] or 0
    pool = pool - max(run.grants[i] - quota.returned, quota.used)
  end
  for i, quota in ipairs(quotas) do
    if quota.starved and quota.granted == run.grants[i] and pool > 0 then
      local share = math.ceil(pool / #quotas)
      run.grants[i], pool = max(run.grants[i], quota.returned + quota.used) + share, pool - share
      request_review(run.id)
    end
  end
end

local function apply(run, decision)
  if decision.quotas then share_out(run, decision.quotas) end
  if decision.full then
    run.full = true
    request_review(run.id)
  end
  if run.fed ~= decision.fed or run.version ~= decision.version then return request_review(run.id) end
  if decision.idle then
    run.job.idle = run.fed
    require('seats').wake_workers(run)
  end
  if decision.finished and decision.signature > run.announced then
    if run.job then require('seats').clear(run) end
    run.announced, run.finished_at, run.more, run.feeders = decision.signature, now, nil, {}
    run.finished_fed = run.fed
    if run.number then
      require('series').note_finished(run, decision.finished, decision.known)
      require('schedules').arm(run.name)
    end
    if run.has_webhooks then require('deliveries').add(run, decision.finished) end
    run_records.add_job({kind = 'finished', event = decision.finished, runs = {run.id}, has_webhooks = run.has_webhooks})
  end
  if decision.expire then run_records.expire(run) end
  if decision.retire then run_records.set_state(run, 'closed', 'done') end
  if decision.summary then archive.add(run, decision.summary, decision.retriable) end
  if decision.forget then run_records.forget(run) end
end

for _, decision in ipairs(args.decisions) do
  local run = run_records.load(decision.id)
  if run and not run.summary then apply(run, decision) end
end
return commit(true)

-- Do a bounded part of the slow work that runs need: remove what a closed run left, put parked
-- claims back, return unused quota, queue retries, revisits and recalls, and forget
-- fingerprints too old to matter.
--
-- args: runs (see Maintenance in ../../reviews.py); retention
-- result: each run shard (false if there is none), with the further fields of RunShard in
--   ../../runs.py

local names, lanes, claims = require('names'), require('lanes'), require('claims')
local schedule, quotas, seen = require('schedule'), require('quotas'), require('seen')
local run_shards, shelves = require('run_shards'), require('shelves')
local retries, shortcuts, results = require('retries'), require('shortcuts'), require('results')

local LANES_AT_ONCE, UNPARK_COST, PRUNE_COST, DISCARD_COST, UNSHELVE_COST = 50, 1.5, 8, 0.4, 3
local ENTRIES_FREED_A_STEP, FREED_IN_BACKGROUND_FROM = 500, 20000
local steps = 300 -- Each takes about 10 microseconds.

local function purge_lanes(run)
  local domains = P .. 'domains:' .. run.id
  while steps > 0 do
    local domain = call('ZRANGE', domains, '0', '0')[1]
    if not domain then return true end
    local found = call('HRANDFIELD', P .. 'site:' .. run.id .. ':' .. domain, LANES_AT_ONCE, 'WITHVALUES')
    for i = 1, #found, 2 do
      if steps <= 0 then return false end
      steps = steps - 2 - min(lanes.length(found[i]), FREED_IN_BACKGROUND_FROM) / ENTRIES_FREED_A_STEP
      lanes.remove(found[i], found[i + 1])
      schedule.forget_if_idle((names.parse_lane(found[i])))
    end
    if #found < 2 * LANES_AT_ONCE then call('ZREM', domains, domain) end
    steps = steps - 0.5
  end
end

local function purge(run)
  for _, shelf in ipairs({'recall', 'move'}) do
    -- A page cap that cuts these off has left the run incomplete, even if nothing was queued.
    if run.state ~= 'closed' and shelves.state(run, shelf) then
      run_shards.count_admitted(run, 1)
      run_shards.count_purged(run, 1)
    end
    shelves.drop(run, shelf)
  end
  if not purge_lanes(run) then return false end
  for _, name in ipairs({'delayed', 'parked', 'options', 'holds', 'ages', 'caps', 'cookies', 'awaited', 'seeds', 'doors'}) do
    call('UNLINK', P .. name .. ':' .. run.id)
  end
  shelves.drop(run, 'retry')
  shelves.drop(run, 'revisit')
  call('ZREM', P .. 'alarms', 'run ' .. run.id)
  steps = steps - DISCARD_COST * seen.discard(run, max(steps, 0) / DISCARD_COST)
  return run.buckets == 0
end

local function unpark(run)
  steps = steps - UNPARK_COST * claims.unpark(run.id, max(floor(steps / UNPARK_COST), 1))
  if call('EXISTS', P .. 'parked:' .. run.id) == 1 then return false end
  run.capping = nil
  return true
end

-- Queue a tracked run's next recall if its stage has come. After the last, confirm its moves.
local function recall(run, reached)
  for stage = 1, reached do
    local shelved = shelves.get(run, 'recall', stage)
    if shelved then
      shelves.enqueue(run, 'recall', shelved.lane, shelved.data)
      return shelves.remove(run, 'recall', stage)
    end
  end
  while reached == LAST_RECALL and steps > 0 and shelves.state(run, 'move') do
    steps = steps - 1 - 2 * UNSHELVE_COST * require('findings').confirm_moves(run)
  end
end

local function unshelve(run, wanted)
  if run.memory then recall(run, wanted.recall) end
  if wanted.revisit then shortcuts.begin(run, wanted.revisit) end
  while steps > 0 and retries.is_under_way(run) do steps = steps - 1 - UNSHELVE_COST * retries.go_on(run) end
  while steps > 0 and shortcuts.is_under_way(run) do
    steps = steps - 1 - UNSHELVE_COST * shortcuts.go_on(run, wanted.finished_at)
  end
  return not (retries.is_under_way(run) or shortcuts.is_under_way(run))
end

-- Returns whether all is done.
local function maintain(run, wanted)
  if not run_shards.accepts(run) then return purge(run) end
  local had_admitted = run.admitted
  if not unshelve(run, wanted) or run.admitted > had_admitted then return false end
  if run.max_pages > 0 and run.queued == 0 then run.returned = run.returned + max(quotas.left(run), 0) end
  if run.state == 'open' and quotas.left(run) > 0 and not unpark(run) then return false end
  steps = steps - PRUNE_COST * seen.prune(run, wanted.horizon, steps / PRUNE_COST)
  return not run.sweep
end

local result = {}
for i, wanted in ipairs(args.runs) do
  local run = run_shards.load(wanted.run)
  result[i] = false
  if wanted.is_archived then
    results.keep(wanted.run, args.retention)
  elseif wanted.forget then
    results.forget(wanted.run)
  elseif run then
    results.tend(run, args.retention)
  end
  if run then
    if wanted.forget then run.state = 'closed' end
    local shelved = shelves.oldest(run) -- What leaves a shelf is not in `ages` until the commit.
    local is_done = maintain(run, wanted)
    local report = unpacked(pack(run))
    report.busy, report.starved = not is_done, run.queued > 0 and quotas.left(run) <= 0
    report.oldest = min(first_score(P .. 'ages:' .. run.id), shelved, now)
    report.retrying = retries.is_under_way(run)
    report.has_retries = shelves.state(run, 'retry') ~= nil
    report.has_revisits = shelves.state(run, 'revisit') ~= nil
    report.owes_recall = (shelves.state(run, 'recall') or shelves.state(run, 'move')) ~= nil
    local known = run.memory and require('memory').counts(run) or {}
    report.known_urls, report.known_pages = known.urls, known.pages
    if is_done and wanted.forget then run_shards.delete(run) end
    result[i] = report
  end
end
return commit(result)

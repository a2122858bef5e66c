-- Do a bounded part of the slow work that runs need: remove what a closed run left, put parked
-- claims back, return unused quota, and forget fingerprints too old to matter.
--
-- args: runs (see Maintenance in ../../reviews.py)
-- result: each run shard (false if there is none), with `busy` if there is more to do, `starved`
--   if it needs quota, and `oldest`, the arrival of its oldest live seed

local names, lanes, claims = require('names'), require('lanes'), require('claims')
local schedule, quotas, seen = require('schedule'), require('quotas'), require('seen')
local run_shards = require('run_shards')

local LANES_AT_ONCE, UNPARK_COST, PRUNE_COST, DISCARD_COST = 50, 2, 10, 0.5
local steps = 1000

local function purge_lanes(run)
  local domains = P .. 'domains:' .. run.id
  while steps > 0 do
    local domain = call('ZRANGE', domains, '0', '0')[1]
    if not domain then return true end
    local found = call('HRANDFIELD', P .. 'site:' .. run.id .. ':' .. domain, LANES_AT_ONCE, 'WITHVALUES')
    for i = 1, #found, 2 do
      lanes.remove(found[i], found[i + 1])
      schedule.forget_if_idle((names.parse_lane(found[i])))
    end
    if #found < 2 * LANES_AT_ONCE then call('ZREM', domains, domain) end
    steps = steps - 1 - #found
  end
end

local function purge(run)
  if not purge_lanes(run) then return false end
  for _, name in ipairs({'delayed', 'parked', 'options', 'holds', 'ages', 'caps', 'cookies'}) do
    call('UNLINK', P .. name .. ':' .. run.id)
  end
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

-- Returns whether all is done.
local function maintain(run, horizon)
  if not run_shards.accepts(run) then return purge(run) end
  if run.max_pages > 0 and run.queued == 0 then run.returned = run.returned + max(quotas.left(run), 0) end
  if run.state == 'open' and quotas.left(run) > 0 and not unpark(run) then return false end
  steps = steps - PRUNE_COST * seen.prune(run, horizon, steps / PRUNE_COST)
  return not run.sweep
end

local result = {}
for i, wanted in ipairs(args.runs) do
  local run = run_shards.load(wanted.run)
  result[i] = false
  if run then
    if wanted.forget then run.state = 'closed' end
    local is_done = maintain(run, wanted.horizon)
    local report = unpacked(pack(run))
    report.busy, report.starved = not is_done, run.queued > 0 and quotas.left(run) <= 0
    report.oldest = tonumber(call('ZRANGE', P .. 'ages:' .. run.id, '0', '0', 'WITHSCORES')[2])
    if is_done and wanted.forget then run_shards.delete(run) end
    result[i] = report
  end
end
return commit(result)

-- End leases whose children are in the frontier and whose records the sink has confirmed, and
-- put those back that must wait for their site.
--
-- args: worker; tokens; outcomes, each with how many `leases` in a row it is for (see
--   acknowledge_arguments in ../../leases.py); places (by stream: a token's number, the place of
--   one of its results, and so on)
-- result: true. A lease that the worker no longer holds changes no counter.

local names, quotas, seen = require('names'), require('quotas'), require('seen')
local run_shards, references, retries = require('run_shards'), require('references'), require('retries')
local results = require('results')

local LEASES = P .. 'leases:' .. args.worker

local unpack_one = cmsgpack.unpack_one
local terms, lease, run
local ended_runs = {} -- By the token's number.

-- Sets `lease` and `run`, and returns the entry. Leases that were taken together start alike.
local function read(stored)
  if not terms or stored:sub(1, #terms) ~= terms then
    local size
    size, lease = unpack_one(stored)
    terms, run = stored:sub(1, size), run_shards.load(names.run_of(lease.lane))
  end
  local _, data = unpack_one(stored, #terms)
  return data
end

local function end_request(data, outcome)
  quotas.settle(run, lease, outcome.counts.pages)
  references.add(run, data, -1)
  if not run_shards.accepts(run) then
    if outcome.again then run.retryable = (run.retryable or 0) + 1 end
  elseif outcome.again then
    retries.add(run, lease.lane, data, outcome.again)
    if run.awaits then require('awaited').end_if_overdue(run, (select(4, names.parse_lane(lease.lane)))) end
  elseif outcome.seen == 'fetched' then
    retries.forget(run, data)
  end
  if run.has_doors and outcome.seen ~= 'waiting' and not (outcome.again or (outcome.finding or {}).is_shut) then
    require('doors').set(run, lease.lane, data)
  end
  if outcome.seen ~= 'waiting' then seen.note_ended(run, data, outcome.seen == 'failed') end
end

local function acknowledge(held, first, last, outcome)
  local ended = {} -- By run shard.
  for i = first, last do
    if held[i] and outcome.postponed then
      require('recover').lease(held[i], outcome)
    elseif held[i] then
      local data = read(held[i])
      if run then
        if run.memory then require('findings').note(run, lease.lane, data, outcome.finding or {}) end
        end_request(data, outcome)
        ended[run], ended_runs[i] = (ended[run] or 0) + 1, run
      end
    end
  end
  for counted, leases in pairs(ended) do
    for counter, count in pairs(outcome.counts) do counted[counter] = (counted[counter] or 0) + count * leases end
    counted.progress, counted.spilled_to = now, max(counted.spilled_to, outcome.overflow_offset or 0)
    run_shards.count_ended(counted, leases)
  end
end

local tokens, done = args.tokens, 0
local held = call('HMGET', LEASES, unpack(tokens))
for _, outcome in ipairs(args.outcomes) do
  acknowledge(held, done + 1, done + outcome.leases, outcome)
  done = done + outcome.leases
end
for stream, places in pairs(args.places or {}) do
  for i = 1, #places, 2 do
    local its_run = ended_runs[places[i]]
    if its_run then results.add(its_run, stream, places[i + 1]) end
  end
end
call('HDEL', LEASES, unpack(tokens))
return commit(true)

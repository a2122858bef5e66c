-- Taking back what a worker held.

local names, entry, lanes = require('names'), require('entry'), require('lanes')
local budgets, health, robots = require('budgets'), require('health'), require('robots')
local quotas, delayed = require('quotas'), require('delayed')
local run_shards, references, seen = require('run_shards'), require('references'), require('seen')
local recover = {}

local DOUBTED_WAIT, AT_ONCE = 1000, 64

-- `how` may have blame (its worker died), or postponed and doubts (see Judgement in ../../leases.py).
function recover.lease(stored, how)
  local lease, data = unpacked(stored)
  local run = run_shards.load(names.run_of(lease.lane))
  if not run then return end
  quotas.settle(run, lease, false)
  if lease.continued then
    references.add(run, data, -1)
    seen.note_ended(run, data, false)
    return run_shards.count_ended(run, 1)
  end
  if not run_shards.accepts(run) then return run_shards.count_purged(run, 1) end
  -- Only its trials add to a suspect's strikes. See ../worker/strike.lua.
  if how.blame and entry.is_whole(data) and entry.strikes(data) < SUSPECT_STRIKES then
    data = entry.with_strikes(data, entry.strikes(data) + 1)
  end
  -- A suspect's strike is for a run that does not come back, and this one has.
  if lease.strikes and not how.blame then data = entry.with_strikes(data, lease.strikes) end
  if how.postponed and entry.is_whole(data) then data = entry.with_strikes(data, 0) end
  local _, _, domain = names.parse_lane(lease.lane)
  run_shards.count_queued(run, domain, 1)
  if how.doubts then
    delayed.push(lease.lane, {entry.with_doubts(data, how.doubts)}, now + DOUBTED_WAIT)
  else
    -- A probe that went first would keep older entries behind it from running out of patience.
    lanes.push(lease.lane, {data}, not lease.probe)
  end
  if run.capping then run.review = true end
end

local function return_permit(stored, dead_worker)
  local permit = unpacked(stored)
  local state = budgets.release(permit)
  if dead_worker then budgets.note_death(state, dead_worker) end
  if permit.robots then robots.end_fetch(permit.origin) else health.note(permit, {}) end
end

-- Hand each field of the hash whose token is not among `held` to `action`, newest first, so that
-- entries go back to the front of their lanes in their old order. Returns how many, and whether
-- any are left for another call.
local function take_back(key, held, action, how)
  local is_held, tokens = {}, {}
  for _, token in ipairs(held) do is_held[token] = true end
  for _, token in ipairs(call('HKEYS', key)) do
    if not is_held[token] then tokens[#tokens + 1] = struct.unpack('>d', token) end
  end
  table.sort(tokens)
  local left = max(#tokens - AT_ONCE, 0)
  for i = #tokens, left + 1, -1 do
    local token = struct.pack('>d', tokens[i])
    action(call('HGET', key, token), how)
    call('HDEL', key, token)
  end
  return #tokens - left, left > 0
end

-- Take back all but the tokens in `held.permits` and `held.leases`, or a part if they are many.
-- Returns how many leases, and whether to call again.
function recover.all_but(worker, held, blame)
  local _, has_more = take_back(P .. 'slots:' .. worker, held.permits, return_permit, blame and worker)
  if has_more then return 0, true end
  return take_back(P .. 'leases:' .. worker, held.leases, recover.lease, {blame = blame})
end

-- The same for all that the worker holds. It stays in `workers` until that is nothing.
function recover.dismiss(worker, blame)
  call('ZREM', P .. 'hungry:' .. names.spider_of_worker(worker), worker)
  local leases, has_more = recover.all_but(worker, {permits = {}, leases = {}}, blame)
  if not has_more then call('ZREM', P .. 'workers', worker) end
  if call('EXISTS', P .. 'seats:' .. worker) == 1 then leases = leases + require('seats').vacate_all(worker, blame) end
  return leases, has_more
end

return recover

-- Taking back what a worker held.

local names, entry, lanes = require('names'), require('entry'), require('lanes')
local budgets, origins, quotas = require('budgets'), require('origins'), require('quotas')
local run_shards, references, seen = require('run_shards'), require('references'), require('seen')
local recover = {}

local function return_lease(stored, blame)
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
  -- A suspect runs alone, and only such a run adds a further strike. See ../worker/strike.lua.
  if blame and entry.is_whole(data) and entry.strikes(data) < SUSPECT_STRIKES then
    data = entry.with_strike(data)
  end
  local _, _, domain = names.parse_lane(lease.lane)
  run_shards.count_queued(run, domain, 1)
  lanes.push(lease.lane, {data}, true)
  if run.capping then run.review = true end
end

local function return_permit(stored)
  local permit = unpacked(stored)
  budgets.release(permit)
  if permit.robots then origins.end_robots_wait(permit.origin) end
end

-- Hand each field of the hash whose token is not among `held` to `action`, newest first, so that
-- entries go back to the front of their lanes in their old order.
local function take_back(key, held, action, blame)
  local is_held, tokens = {}, {}
  for _, token in ipairs(held) do is_held[token] = true end
  for _, token in ipairs(call('HKEYS', key)) do
    if not is_held[token] then tokens[#tokens + 1] = struct.unpack('>d', token) end
  end
  table.sort(tokens)
  for i = #tokens, 1, -1 do
    local token = struct.pack('>d', tokens[i])
    action(call('HGET', key, token), blame)
    call('HDEL', key, token)
  end
  return #tokens
end

-- Take back all but the tokens in `held.permits` and `held.leases`. Returns how many leases.
function recover.all_but(worker, held, blame)
  take_back(P .. 'slots:' .. worker, held.permits, return_permit)
  return take_back(P .. 'leases:' .. worker, held.leases, return_lease, blame)
end

function recover.dismiss(worker, blame)
  call('ZREM', P .. 'workers', worker)
  call('ZREM', P .. 'hungry:' .. names.spider_of_worker(worker), worker)
  return recover.all_but(worker, {permits = {}, leases = {}}, blame)
end

return recover

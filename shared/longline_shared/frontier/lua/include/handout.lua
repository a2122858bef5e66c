-- What this script gives the worker `args.worker`: permits, and leases with their options.

local entry, quotas = require('entry'), require('quotas')
local handout = {batches = {}, options = {}, size = 0}

local permits, leases = {}, {}
local last_token = clock[1] * 1000000 + clock[2]

-- A token is the time of its issue in microseconds, made unique by counting up within a script.
local function new_token()
  last_token = last_token + 1
  return struct.pack('>d', last_token)
end

local function append(fields, token, value)
  local size = #fields
  fields[size + 1], fields[size + 2] = token, value
end

local function add_options(run, id)
  if id and not handout.options[id] then
    handout.options[id] = call('HGET', P .. 'options:' .. run.id, id)
    add_options(run, entry.base_options_id(handout.options[id]))
  end
end

-- A permit with no lease. Returns its token.
function handout.permit(permit)
  local token = new_token()
  append(permits, token, pack(permit))
  return token
end

-- Send entries to the worker. `terms` is what it is told of their fetch: see Permit in
-- ../../leases.py.
function handout.send(run, lane, entries, tokens, terms)
  for _, data in ipairs(entries) do add_options(run, entry.options_id(data)) end
  handout.batches[#handout.batches + 1] = {lane = lane, entries = entries, tokens = tokens, terms = terms}
  handout.size = handout.size + #entries
end

-- Lease entries of one lane, each with a copy of `permit` if there is one.
function handout.lease(run, lease, entries, terms, permit)
  local tokens, stored_lease, stored_permit = {}, pack(lease), permit and pack(permit)
  for i, data in ipairs(entries) do
    tokens[i] = new_token()
    append(leases, tokens[i], stored_lease .. pack(data))
    if permit then append(permits, tokens[i], stored_permit) end
  end
  quotas.spend(run, lease, #entries)
  handout.send(run, lease.lane, entries, tokens, terms)
end

function handout.save(lease_timeout)
  if permits[1] then call('HSET', P .. 'slots:' .. args.worker, unpack(permits)) end
  if leases[1] then call('HSET', P .. 'leases:' .. args.worker, unpack(leases)) end
  call('ZADD', P .. 'workers', now + lease_timeout, args.worker)
end

return handout

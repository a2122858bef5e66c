-- What this script gives the worker `args.worker`: permits, and leases with their options.

local entry, quotas = require('entry'), require('quotas')
local handout = {batches = {}, options = {}, size = 0}

local permits, leases = {}, {}
local last_token = clock[1] * 1000000 + clock[2]
local pack_number = struct.pack
-- What MessagePack puts before a string of each length.
local string_marks = memo(function(length) return pack(('.'):rep(length)):sub(1, -length - 1) end)

-- A token is the time of its issue in microseconds, made unique by counting up within a script.
local function new_token()
  last_token = last_token + 1
  return pack_number('>d', last_token)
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

-- Send entries to the worker. Their tokens count up from `first_token`. `terms` is what it is told
-- of their fetch: see Permit in ../../leases.py. `known` has what a tracked run remembers of each.
function handout.send(run, lane, entries, first_token, terms, known)
  for i = 1, #entries do add_options(run, entry.options_id(entries[i])) end
  handout.batches[#handout.batches + 1] = {lane, entries, first_token, terms, known or false}
  handout.size = handout.size + #entries
end

local function known_of(run, entries)
  local memory, known = require('memory'), {}
  for i = 1, #entries do known[i] = memory.known((memory.open(run, entries[i]))) end
  return known
end

-- Lease entries of one lane, each with a copy of `permit` if there is one.
function handout.lease(run, lease, entries, terms, permit)
  if not entries[1] then return end
  local stored_lease, stored_permit, first_token = pack(lease), permit and pack(permit), nil
  for i = 1, #entries do
    local token, data = new_token(), entries[i]
    first_token = first_token or token
    append(leases, token, stored_lease .. string_marks[#data] .. data)
    if permit then append(permits, token, stored_permit) end
  end
  quotas.spend(run, lease, #entries)
  handout.send(run, lease.lane, entries, first_token, terms, run.memory and known_of(run, entries))
end

function handout.save(lease_timeout)
  if permits[1] then call('HSET', P .. 'slots:' .. args.worker, unpack(permits)) end
  if leases[1] then call('HSET', P .. 'leases:' .. args.worker, unpack(leases)) end
  call('ZADD', P .. 'workers', now + lease_timeout, args.worker)
end

return handout

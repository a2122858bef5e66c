--@include push budgets origins caps seen
-- Taking back what a worker held.

-- From this many strikes on, a request runs alone, and only such a run adds another.
local SUSPECT = 2

local function with_strike(entry)
  return entry:sub(1, 1) .. string.char(min(entry:byte(2) + 1, 255)) .. entry:sub(3)
end

local function return_lease(stored, blame)
  local lease, entry = unpacked(stored)
  local run = load_run(run_of(lease.lane))
  if not run then return end
  give_back_place(run, lease, false)
  if lease.continued then
    hold(run, entry, -1)
    note_seen(run, entry, 1)
    return count_ended(run, 1)
  end
  if not accepts(run) then return count_purged(run, 1) end
  if blame and #entry >= HEADER_SIZE and entry:byte(2) < SUSPECT then entry = with_strike(entry) end
  local _, _, domain = parse_lane(lease.lane)
  count_queued(run, domain, 1)
  push(lease.lane, {entry}, true)
  if run.capping then run.review = true end
end

local function return_slot(stored)
  local slot = unpacked(stored)
  free_slot(slot)
  if slot.robots then end_robots_wait(slot.origin) end
end

-- Hand each field of the hash whose token is not in `held` to `action`, newest first, so that
-- entries go back to the front of their lanes in their old order.
local function take_back(key, held, action, blame)
  local tokens, count = {}, 0
  for _, token in ipairs(call('HKEYS', key)) do
    if not held[token] then tokens[#tokens + 1] = struct.unpack('>d', token) end
  end
  table.sort(tokens)
  for i = #tokens, 1, -1 do
    local token = struct.pack('>d', tokens[i])
    action(call('HGET', key, token), blame)
    count = count + call('HDEL', key, token)
  end
  return count
end

local function dismiss(worker, blame)
  take_back(P .. 'slots:' .. worker, {}, return_slot)
  call('ZREM', P .. 'workers', worker)
  call('ZREM', P .. 'hungry:' .. worker:match('^%S+'), worker)
  return take_back(P .. 'leases:' .. worker, {}, return_lease, blame)
end

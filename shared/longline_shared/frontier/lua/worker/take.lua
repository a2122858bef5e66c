--@include push budgets origins caps
-- Lease requests that may be fetched now, and charge their budgets.
--
-- args: worker; taker (its spider); want; load (the fetches it had under way a moment ago);
--   policy (see ../policy.py)
-- result: {grants (see Lease in ../leases.py), options by id, milliseconds until it is worth
--   asking again}

local worker, spider, policy = args.worker, args.taker, args.policy
local TURNS, TRACKS, HUNGRY = P .. 'turns:' .. spider, P .. 'tracks:' .. spider, P .. 'hungry:' .. spider
local SLOTS, LEASES = P .. 'slots:' .. worker, P .. 'leases:' .. worker
local MAX_STEPS, MAX_WAIT, CROWDED_WAIT, START = 200, 1000, 500, '-'
local want, steps, grants, options, slots, leases = args.want, 0, {}, {}, {}, {}

local function ring_alarms()
  for _, alarm in ipairs(call('ZRANGEBYSCORE', P .. 'alarms', '-inf', now, 'LIMIT', 0, 20)) do
    local kind, name = alarm:match('^(%S+) (.+)$')
    call('ZREM', P .. 'alarms', alarm)
    if kind == 'origin' then
      end_robots_wait(name)
    elseif kind == 'waiters' then
      wake_waiters(name)
    elseif accepts(load_run(name)) then
      local delayed = P .. 'delayed:' .. name
      for _, member in ipairs(call('ZRANGEBYSCORE', delayed, '-inf', now, 'LIMIT', 0, 25)) do
        local waiting = unpacked(member)
        push(waiting[1], {waiting[2]}, false)
        call('ZREM', delayed, member)
      end
      local later = call('ZRANGE', delayed, '0', '0', 'WITHSCORES')[2]
      if later then call('ZADD', P .. 'alarms', later, alarm) end
    end
  end
end

local function add_options(run, id)
  if id and not options[id] then
    options[id] = call('HGET', P .. 'options:' .. run.id, id)
    add_options(run, base_of(options[id]))
  end
end

local function grant(run, lane, entries, tokens, details)
  for _, entry in ipairs(entries) do add_options(run, entry:sub(3, 10)) end
  grants[#grants + 1] = {lane, entries, tokens, details}
  want = want - #entries
end

-- Pop up to `count` entries, and retire the lane if that empties it. Also says if the claim went.
local function pop(run, lane, budget, domain, count)
  local entries = call('LPOP', P .. 'lane:' .. lane, count) or {}
  count_queued(run, domain, -#entries)
  if #entries == count and call('EXISTS', P .. 'lane:' .. lane) == 1 then return entries end
  call('HDEL', site_key(lane), lane)
  return entries, close_lane(lane, budget)
end

local function lease(run, record, entries, details, slot)
  local tokens, stored = {}, pack(record)
  for i, entry in ipairs(entries) do
    tokens[i] = new_token()
    leases[#leases + 1] = tokens[i]
    leases[#leases + 1] = stored .. pack(entry)
    if slot then
      slots[#slots + 1] = tokens[i]
      slots[#slots + 1] = slot
    end
  end
  if record.placed then run.used = run.used + #entries end
  if record.capped then call('HINCRBY', P .. 'caps:' .. run.id, record.capped, #entries) end
  grant(run, record.lane, entries, tokens, details)
end

-- Let other crawls have the budget until the Redis monitor finds that this run can go on.
local function park(run, track, budget)
  if run then call('SADD', P .. 'parked:' .. run.id, track .. ' ' .. budget) end
  drop_claim(track, budget)
end

-- How many more pages the run may start on the domain, and whether it has all that it may have.
local function domain_places(run, domain)
  local cap = min(run.domain_max_pages > 0 and run.domain_max_pages or math.huge, policy.domain_cap)
  if cap == math.huge then return cap end
  local counts = call('HMGET', P .. 'caps:' .. run.id, domain, 'pages ' .. domain)
  return cap - (counts[1] or 0), tonumber(counts[2] or 0) >= cap
end

-- The first to come fetches robots.txt. The lane waits for it, and the budget's other lanes go on.
local function await_robots(run, lane, budget, name, state)
  local origin = change_origin(name)
  call('SADD', P .. 'waiters:' .. name, lane)
  close_lane(lane, budget)
  if origin.fetching then return end
  origin.fetching, state.active = true, state.active + 1
  local token, key = new_token(), P .. 'lane:' .. lane
  slots[#slots + 1] = token
  slots[#slots + 1] = pack({budget = budget, split = policy.split, origin = name, robots = call('LLEN', key)})
  grant(run, lane, {call('LINDEX', key, '0')}, {token}, {robots = true})
end

local function wait_for(track, budget, state, time, interval)
  if policy.shared_lanes then
    -- Workers behind other addresses read the same schedule, and their turn may come sooner.
    time = min(time or math.huge, now + min(max(interval / 8, 10), 1000))
  end
  if time then
    call('ZADD', P .. 'ready:' .. track, time, budget)
    return
  end
  state.blocked[spider] = true
  call('ZREM', P .. 'ready:' .. track, budget)
end

-- Each fetch that starts beside another costs both sides a connection. That pays only for a long
-- lane, or when there are too few due budgets to keep the worker busy.
local URLS_PER_CONNECTION, shares = 8, {}

local function worth_starting(track, lane)
  shares[track] = shares[track] or math.ceil(want / call('ZCOUNT', P .. 'ready:' .. track, '-inf', now))
  return max(shares[track], floor(call('LLEN', P .. 'lane:' .. lane) / URLS_PER_CONNECTION))
end

-- Lease what the budget allows from the lane. Returns true if the track should give way.
local function lease_politely(run, record, track, budget, domain, name, room, scheduled)
  local origin, state = load_origin(name), load_budget(budget, policy.split)
  local interval, slack, concurrency = limits_of(budget, state, name, origin, policy)
  if not interval then
    call('ZREM', P .. 'ready:' .. track, budget)
    return
  end
  local time = opening(state, spider, concurrency)
  if not time or time > now then
    return wait_for(track, budget, state, time, interval)
  end
  if policy.crowded then
    -- Slow sites are filling this worker, so the rest of its room goes one to a budget.
    concurrency = 1
    if state.active > 0 then
      state.blocked[spider] = true
      return wait_for(track, budget, state, now + CROWDED_WAIT, interval)
    end
  end
  if policy.robots and (origin.valid or 0) <= now then
    return await_robots(run, record.lane, budget, name, state)
  end
  local start = max(time, scheduled, now - slack)
  local count = min(room, concurrency - state.active)
  if count > 1 then count = min(count, worth_starting(track, record.lane)) end
  if interval > 0 then count = min(count, floor((now - start) / interval) + 1) end
  local entries, gone = pop(run, record.lane, budget, domain, count)
  charge(state, spider, start, interval, #entries)
  local tight = state.active >= concurrency
  lease(run, record, entries, {
    slot = true, tight = tight, stamp = origin.stamp, delay = origin.delay, pace = state.pace,
    cookies = run.cookies and call('HGET', P .. 'cookies:' .. run.id, domain .. ' '),
  }, pack({
    budget = budget, split = policy.split, origin = name, spider = spider,
    time = now, due = state.due, interval = interval,
  }))
  if gone then return end
  tight = tight and not policy.crowded -- A worker that is not crowded may have the next.
  wait_for(track, budget, state, not tight and (interval > 0 and state.due or now) or nil, interval)
  return true
end

local function visit(track, budget, scheduled)
  local claims_key = P .. 'claims:' .. spider .. ':' .. budget
  local claims = call('ZRANGE', claims_key, '0', '1')
  if claims[1] ~= track then return call('ZREM', P .. 'ready:' .. track, budget) end
  local run_id, _, priority = parse_track(track)
  local run = load_run(run_id)
  if not accepts(run) or run.state ~= 'open' or (run.expires ~= 0 and run.expires <= now) then
    return park(run, track, budget)
  end
  local lanes_key = P .. 'lanes:' .. track .. ':' .. budget
  local lanes = call('ZRANGE', lanes_key, '0', '1')
  if not lanes[1] then return drop_claim(track, budget) end
  local rank, name = lanes[1]:match('^(%S+) (%S+)$')
  local domain = parse_budget(budget)
  local lane = track .. ' ' .. rank .. ' ' .. domain .. ' ' .. name
  if name == START then return lease(run, {lane = lane}, pop(run, lane, budget, domain, 1), {}) end

  local places, has_all = domain_places(run, domain)
  if has_all then
    local entries = pop(run, lane, budget, domain, 100)
    for _, entry in ipairs(entries) do hold(run, entry, -1) end
    steps = steps + 10
    return count_purged(run, #entries)
  end
  local room = min(claims[2] and 1 or want, places, places_left(run))
  if room <= 0 then
    -- From now on each acknowledgement asks for a review. Only a grant needs one at once.
    if places > 0 and not run.capping then run.review = true end
    run.capping = true
    return park(run, track, budget)
  end
  local record = {lane = lane, placed = true, capped = places < math.huge and domain or nil}
  local origin = load_origin(name)
  local notice = down_notice(origin, policy.robots)
  if not notice and origin.excuse then
    notice, room, change_origin(name).excuse = origin.excuse, 1, nil
  end
  if notice then
    return lease(run, record, (pop(run, lane, budget, domain, room)), {notice = notice})
  end
  if lease_politely(run, record, track, budget, domain, name, room, scheduled) then
    if lanes[2] then call('ZADD', lanes_key, 'XX', rank + next_turn(), lanes[1]) end
    if claims[2] then
      call('ZADD', claims_key, 'XX', next_turn() - priority, track)
      schedule_first_claim(spider, budget, now)
    end
  end
end

local function score_of_first(key)
  return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]) or math.huge
end

-- Give each due track a visit in turn, the highest priority first. Returns true if work is left.
local function take_turns()
  for _, track in ipairs(call('ZRANGEBYSCORE', TRACKS, '-inf', now, 'LIMIT', 0, MAX_STEPS)) do
    local _, _, priority = parse_track(track)
    call('ZADD', TURNS, 'NX', next_turn() - priority, track)
    call('ZREM', TRACKS, track)
  end
  while steps < MAX_STEPS do
    local turns = call('ZRANGE', TURNS, '0', '1')
    local track = turns[1]
    if not track then return false end
    local ready = call('ZRANGE', P .. 'ready:' .. track, '0', '0', 'WITHSCORES')
    local scheduled = tonumber(ready[2])
    if not scheduled or scheduled > now then
      call('ZREM', TURNS, track)
      if scheduled then call('ZADD', TRACKS, 'LT', scheduled, track) end
    elseif want <= 0 then
      return true
    else
      visit(track, ready[1], scheduled)
      local _, _, priority = parse_track(track)
      if turns[2] then call('ZADD', TURNS, next_turn() - priority, track) end
    end
    steps = steps + 1
  end
  return true
end

-- Where the sites allow fewer fetches than the workers could run, split them with the idlest.
local idlest, idle_load
local hungry = call('ZRANGE', HUNGRY, '0', '1', 'WITHSCORES')
for i = #hungry - 1, 1, -2 do
  if hungry[i] ~= worker then idlest, idle_load = hungry[i], tonumber(hungry[i + 1]) end
end
local sharing = idlest and args.load >= idle_load + 2
if sharing then want = min(want, math.ceil((args.load + idle_load) / 2) - call('HLEN', SLOTS)) end

ring_alarms()
local work_left = take_turns()
if slots[1] then call('HSET', SLOTS, unpack(slots)) end
if leases[1] then call('HSET', LEASES, unpack(leases)) end
call('ZADD', P .. 'workers', now + policy.lease_timeout, worker)

local wait = min(min(score_of_first(TRACKS), score_of_first(P .. 'alarms')) - now, MAX_WAIT)
if work_left then
  wait = sharing and 5 or 0
  call('ZREM', HUNGRY, worker)
  if idlest then wake_worker(spider, idlest) end
else
  call('ZADD', HUNGRY, call('HLEN', SLOTS), worker)
  -- This worker may be full when the next fetch falls due, so another must know of it.
  if want <= 0 and wait < MAX_WAIT and idlest then wake_worker(spider, idlest) end
end
return reply({grants, options, max(wait, 0)})

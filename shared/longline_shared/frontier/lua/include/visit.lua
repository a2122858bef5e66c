-- A track's turn at one budget: choose its lane, apply the run's state and caps, pass the
-- origin's gate, and lease.

local names, claims, lanes = require('names'), require('claims'), require('lanes')
local schedule, quotas, origins = require('schedule'), require('quotas'), require('origins')
local run_shards, references = require('run_shards'), require('references')
local entry, gate, trouble = require('entry'), require('gate'), require('trouble')
local waiters, awaited = require('waiters'), require('awaited')
local handout, throttle = require('handout'), require('throttle')
local visit = {}

local PURGED_AT_ONCE, PURGE_COST, SOONER = 100, 10, 750

local function pop(turn, count)
  local entries = lanes.pop(turn.lane, turn.budget, count)
  run_shards.count_queued(turn.run, turn.domain, -#entries)
  return entries
end

local function purge_some(turn)
  local entries = pop(turn, PURGED_AT_ONCE)
  for _, data in ipairs(entries) do references.add(turn.run, data, -1) end
  run_shards.count_purged(turn.run, #entries)
  return PURGE_COST
end

local function arrival_of(data)
  return entry.is_whole(data) and entry.seed_time(data) or 0
end

-- How many of the lane's first entries have waited for as long as they will.
local function count_overdue(turn, origin, t, most)
  local first = call('LRANGE', P .. 'lane:' .. turn.lane, '0', most - 1)
  for i, data in ipairs(first) do
    if i > 1 and arrival_of(data) > turn.arrival then
      turn.arrival = arrival_of(data)
      if not trouble.has_outlasted(t, gate.deadline(turn, origin, t)) then return i - 1 end
    end
  end
  return #first
end

local function backlog_of(turn)
  return lanes.length(turn.lane)
end

local function is_running(run)
  return run_shards.accepts(run) and run.state == 'open' and (run.expires == 0 or run.expires > now)
end

-- Lease up to `want` entries. Returns the steps that this cost beyond one, if any.
function visit.budget(track, budget, scheduled, want)
  local first, second = claims.first_two(args.taking, budget)
  if first ~= track then return schedule.skip(track, budget) end
  local run = run_shards.load(names.run_of(track))
  if not run then return claims.drop(track, budget) end
  if not is_running(run) then return claims.park(track, budget) end
  if args.behind and args.behind[run.id] then
    if second then claims.give_way(track, budget) end
    return schedule.put_off(track, budget, max(schedule.next_recheck(track) - SOONER, now + 1))
  end
  local lane, domain, origin_name, has_more_lanes = lanes.first(track, budget)
  if not lane then return claims.drop(track, budget) end
  local turn = {
    run = run, track = track, budget = budget, lane = lane, domain = domain, origin = origin_name,
    scheduled = scheduled, want = want, arrival = 0, backlog = backlog_of,
  }
  if origin_name == NO_ORIGIN then return handout.lease(run, {lane = lane}, pop(turn, 1), {}) end

  local on_domain, has_all = quotas.left_on_domain(run, domain, args.policy.domain_cap)
  if has_all then return purge_some(turn) end
  local room = min(second and 1 or want, on_domain, quotas.left(run))
  if room <= 0 then
    -- From now on each acknowledgement asks for a review. Only more quota needs one at once.
    if on_domain > 0 and not run.capping then run.review = true end
    run.capping = true
    return claims.park(track, budget)
  end

  local lease = {lane = lane, placed = true, capped = on_domain < math.huge and domain or nil}
  local origin = origins.load(origin_name)
  if origin.excuse then
    local excuse = origin.excuse
    origins.change(origin_name).excuse = nil
    return handout.lease(run, lease, pop(turn, 1), {failure = excuse})
  end
  if origin.trouble or origin.robots_trouble then turn.arrival = arrival_of(lanes.peek(lane)) end
  local ruling = gate.rule(turn)
  awaited.note(run, turn, ruling)
  if ruling and ruling.failure then
    local entries = pop(turn, count_overdue(turn, origin, ruling.trouble, room))
    return handout.lease(run, lease, entries, {failure = ruling.failure})
  end
  if ruling then return waiters.add(lane, budget, origin_name, ruling.time, ruling.deadline) end
  if throttle.lease(turn, lease, room) then
    if has_more_lanes then lanes.give_way(lane, budget) end
    if second then claims.give_way(track, budget) end
  end
end

return visit

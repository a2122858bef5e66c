-- Leasing from one lane as much as its budget and its origin's robots.txt allow now.

local names, lanes, schedule = require('names'), require('lanes'), require('schedule')
local budgets, origins, run_shards = require('budgets'), require('origins'), require('run_shards')
local handout = require('handout')
local throttle = {}

local policy, spider = args.policy, args.taking
local CROWDED_WAIT, URLS_PER_CONNECTION = 500, 8
local SHORTEST_RECHECK, LONGEST_WAIT = 1000, 30000
local shares = {}

-- Come back at `time`, or without one, when a permit has come back.
local function wait_for(turn, state, time, interval)
  if policy.shared_lanes then
    -- Workers behind other addresses read the same schedule, and their turn may come sooner.
    time = min(time or math.huge, now + min(max(interval / 8, 10), 1000))
  end
  if time then
    -- A worker with other settings may come, and nothing announces that.
    call('ZADD', P .. 'ready:' .. turn.track, min(time, now + LONGEST_WAIT), turn.budget)
  else
    state.blocked[spider] = true
    schedule.remove(turn.track, turn.budget)
  end
end

-- Each fetch that starts beside another costs both sides a connection. That pays only for a long
-- lane, or when there are too few due budgets to keep the worker busy.
local function worth_starting(turn)
  local track = turn.track
  shares[track] = shares[track] or math.ceil(turn.want / call('ZCOUNT', P .. 'ready:' .. track, '-inf', now))
  return max(shares[track], floor(lanes.length(turn.lane) / URLS_PER_CONNECTION))
end

-- The first to come fetches robots.txt. The lane waits for it, and the budget's other lanes go on.
local function await_robots(turn, state)
  local origin = origins.change(turn.origin)
  call('SADD', P .. 'waiters:' .. turn.origin, turn.lane)
  lanes.close(turn.lane, turn.budget)
  if origin.fetching then return end
  origin.fetching, state.active = true, state.active + 1
  local token = handout.permit({
    budget = turn.budget, split = policy.split, origin = turn.origin, robots = lanes.length(turn.lane),
  })
  handout.send(turn.run, turn.lane, {lanes.peek(turn.lane)}, {token}, {fetch_robots = true})
end

-- Lease up to `room` entries. Returns true if the track has been served and still has its claim.
function throttle.lease(turn, lease, room)
  local run, origin, state = turn.run, origins.load(turn.origin), budgets.load(turn.budget, policy.split)
  local limits, stopped_by = budgets.limits(turn.budget, state, turn.origin, origin, policy)
  -- The end of a rule is announced. For a policy, ask again, at most a thousand budgets a second.
  if stopped_by == 'rule' then return schedule.remove(turn.track, turn.budget) end
  if stopped_by == 'policy' then
    return wait_for(turn, state, now + max(SHORTEST_RECHECK, call('ZCARD', P .. 'ready:' .. turn.track)), 0)
  end
  local interval, concurrency = limits.interval, limits.concurrency
  local time = budgets.opening(state, spider, concurrency)
  if not time or time > now then return wait_for(turn, state, time, interval) end
  if args.is_crowded then
    -- Slow sites are filling this worker, so the rest of its room goes one to a budget.
    concurrency = 1
    if state.active > 0 then
      state.blocked[spider] = true
      return wait_for(turn, state, now + CROWDED_WAIT, interval)
    end
  end
  if policy.robots and (origin.valid or 0) <= now then return await_robots(turn, state) end

  local start = max(time, turn.scheduled, now - limits.slack)
  local count = min(room, concurrency - state.active)
  if count > 1 then count = min(count, worth_starting(turn)) end
  if interval > 0 then count = min(count, floor((now - start) / interval) + 1) end
  local entries, has_lost_claim = lanes.pop(turn.lane, turn.budget, count)
  run_shards.count_queued(run, turn.domain, -#entries)
  budgets.charge(state, spider, start, interval, #entries)
  local is_tight = state.active >= concurrency
  handout.lease(run, lease, entries, {
    charged = true, tight = is_tight, stamp = origin.stamp, delay = origin.delay, pace = state.pace,
    cookies = run.cookies and call('HGET', P .. 'cookies:' .. run.id, turn.domain .. ' '),
  }, {
    budget = turn.budget, split = policy.split, origin = turn.origin, spider = spider,
    time = now, due = state.due, interval = interval,
  })
  if has_lost_claim then return end
  is_tight = is_tight and not args.is_crowded -- A worker that is not crowded may have the next.
  wait_for(turn, state, not is_tight and (interval > 0 and state.due or now) or nil, interval)
  return true
end

return throttle

-- Leasing from one lane as much as its budget allows now.

local lanes, schedule, budgets = require('lanes'), require('schedule'), require('budgets')
local origins, robots, gate = require('origins'), require('robots'), require('gate')
local run_shards, shortcuts = require('run_shards'), require('shortcuts')
local waiters, handout = require('waiters'), require('handout')
local throttle = {}

local policy, spider = args.policy, args.taking
local CROWDED_WAIT, URLS_PER_CONNECTION = 500, 8
local LONGEST_WAIT = 30000
local shares = {}

-- Come back at `time`, or without one, when a permit has come back.
local function wait_for(turn, state, time)
  if time then
    -- A worker with other settings may come, and nothing announces that.
    schedule.put_off(turn.track, turn.budget, min(time, now + LONGEST_WAIT))
  else
    state.blocked[spider] = true
    schedule.skip(turn.track, turn.budget)
  end
end

-- Each fetch that starts beside another costs both sides a connection. That pays only for a long
-- lane, or when there are too few due budgets to keep the worker busy.
local function worth_starting(turn, length)
  shares[turn.track] = shares[turn.track] or math.ceil(turn.want / schedule.count_due(turn.track))
  return max(shares[turn.track], floor(length / URLS_PER_CONNECTION))
end

-- The first to come fetches robots.txt. Its lane waits for that, unless an old copy serves.
local function fetch_robots(turn, state, limits, start)
  local permit, terms = gate.pass(turn, spider, state, limits, start, 1)
  handout.send(turn.run, turn.lane, {lanes.peek(turn.lane)}, handout.permit(permit), terms)
  if not robots.may_go_on_stale(origins.load(turn.origin)) then
    waiters.add(turn.lane, turn.budget, turn.origin, nil, turn.deadline)
  end
end

-- Lease up to `room` entries. Returns true if the track has been served and still has its claim.
function throttle.lease(turn, lease, room)
  local run, state = turn.run, budgets.load(turn.budget, policy.split)
  local limits, stopped_by = budgets.limits(turn.budget, state, turn.origin, policy)
  -- The end of a rule is announced, and that of a worker's setting is not.
  if stopped_by == 'rule' then return schedule.skip(turn.track, turn.budget) end
  if stopped_by == 'policy' then return wait_for(turn, state, schedule.next_recheck(turn.track)) end
  local time = budgets.opening(state, spider, limits.concurrency, not turn.robots)
  if not time or time > now then return wait_for(turn, state, time) end
  if args.is_crowded and state.active > 0 then
    -- Slow sites are filling this worker, so the rest of its room goes one to a budget.
    state.blocked[spider] = true
    return wait_for(turn, state, now + CROWDED_WAIT)
  end
  local start = time > 0 and max(time, turn.scheduled, now - limits.slack) or now
  if turn.robots then return fetch_robots(turn, state, limits, start) end

  local count = (args.is_crowded or turn.probes or turn.pace) and 1 or min(room, limits.concurrency - state.active)
  local length = lanes.length(turn.lane)
  if count > 1 then count = min(count, worth_starting(turn, length)) end
  if limits.interval > 0 then count = min(count, floor((now - start) / limits.interval) + 1) end
  if turn.probes and not turn.probes.is_following then lanes.bring_any_forward(turn.lane) end
  local entries, has_lost_claim = lanes.pop(turn.lane, turn.budget, count, length)
  run_shards.count_queued(run, turn.domain, -#entries)
  local permit, terms = gate.pass(turn, spider, state, limits, start, #entries)
  terms.cookies = run.cookies and call('HGET', P .. 'cookies:' .. run.id, turn.domain .. ' ')
  lease.probe = permit.probe
  handout.lease(run, lease, shortcuts.apply(run, entries), terms, permit)
  if has_lost_claim then return end
  wait_for(turn, state, state.active < limits.concurrency and (limits.interval > 0 and state.due or now) or nil)
  return true
end

return throttle

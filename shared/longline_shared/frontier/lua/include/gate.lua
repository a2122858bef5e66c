-- What one origin allows now, before its budget is asked: its trouble, robots.txt and own pace.
-- Queued requests and those that skip the queue pass the same gate.
--
-- A `fetch` has origin, budget, run (or nil), arrival, and backlog (a method that counts its lane).

local names, budgets, origins = require('names'), require('budgets'), require('origins')
local trouble, health, robots = require('trouble'), require('health'), require('robots')
local waiters = require('waiters')
local gate = {}

local policy = args.policy

-- The record that spaces a host's fetches, if it has a delay of its own, and that delay.
local function pace_of(fetch, origin)
  local own = next(policy.hosts) and policy.hosts[names.host_of(fetch.origin)]
  local delay = max(own and own.delay or 0, policy.robots and origin.delay or 0)
  if delay > 0 then return budgets.load_pace(fetch.origin, policy.split), delay end
end

-- The trouble that stands between the fetch and its origin, if any.
function gate.trouble_of(fetch, origin)
  local t = robots.is_due(origin) and origin.robots_trouble or origin.trouble
  if t and trouble.catch_up(t) then origins.change(fetch.origin) end
  return t
end

function gate.deadline(fetch, origin, t)
  return trouble.deadline(t, origin, fetch.run, fetch.arrival, fetch:backlog())
end

-- Returns a ruling as `rule` does if the trouble decides. Otherwise it may mark the fetch a probe.
local function rule_on_trouble(fetch, origin, t)
  local deadline = gate.deadline(fetch, origin, t)
  if trouble.has_outlasted(t, deadline, fetch.run) then
    t.is_given_up = true
    origins.change(fetch.origin)
    -- Answers that began and then failed may be each URL's own doing, so each gets its fetch.
    return not t.begun and {failure = {t.reason, t.detail}, trouble = t} or nil
  end
  local time = trouble.next_probe(t, deadline, max(fetch.arrival, fetch.run and fetch.run.retried_at or 0))
  if t.probing or (t == origin.robots_trouble and origin.fetching) then
    return {waits = true, deadline = deadline}
  end
  if time > now then
    local first = trouble.next_probe(t, waiters.first_deadline(fetch.origin), 0)
    return {waits = true, time = first > now and min(time, first) or time, deadline = deadline}
  end
  fetch.probes, fetch.deadline = t, deadline
end

-- Returns nil if the fetch may ask its budget, and then `fetch.robots` says whether it is to be that
-- of robots.txt. Otherwise {failure}, or {waits} with the time, if known, and any trouble's deadline.
function gate.rule(fetch)
  local origin = origins.load(fetch.origin)
  local t = gate.trouble_of(fetch, origin)
  local ruling = t and rule_on_trouble(fetch, origin, t)
  if ruling then return ruling end
  if robots.is_due(origin) then
    local time = origin.redirect and origin.redirect.time or 0
    fetch.robots = not origin.fetching and time <= now
    if fetch.robots then return end
    if not robots.may_go_on_stale(origin) then return {waits = true, time = not origin.fetching and time} end
  end
  local paused_until = not t and health.paused_until(origin)
  if paused_until then return {waits = true, time = paused_until ~= true and paused_until} end
  return gate.rule_on_pace(fetch)
end

function gate.rule_on_pace(fetch)
  fetch.pace, fetch.delay = pace_of(fetch, origins.load(fetch.origin))
  if fetch.pace and fetch.pace.due > now then return {waits = true, time = fetch.pace.due} end
end

local function start_robots(fetch, origin, state, permit)
  origins.change(fetch.origin).fetching, permit.robots = true, true
  origin.first = origin.first or budgets.is_idle(state) or nil
  return {fetch_robots = true, redirect = origin.redirect}
end

-- Probes take turns between a waiting URL and the witness, which also has the last word. A shaky
-- origin has few good answers to give, so the witness gets fewer turns there.
local function start_probe(fetch, origin, permit, terms)
  local t, witness = fetch.probes, origin.witness
  origins.change(fetch.origin)
  t.probing, t.backlog = true, max(t.backlog, fetch:backlog() + waiters.backlog(fetch.origin))
  permit.probe, terms.probe = true, true
  if not witness then return end
  local round = health.is_shaky(origin) and 3 or 2
  terms.witness_first = t.probes % round == round - 1 or (fetch.deadline <= now and not witness.weak)
  if trouble.owes_hops(t, fetch.deadline) then terms.witness_first = false end
  if terms.witness_first or not witness.weak then terms.witness = witness.path end
end

-- Charge `count` fetches that start at `start`. Returns their permit and the terms for the worker.
function gate.pass(fetch, spider, state, limits, start, count)
  local origin = origins.load(fetch.origin)
  local permit = {
    budget = fetch.budget, split = policy.split, origin = fetch.origin, spider = spider, time = now,
    interval = limits.interval,
  }
  local terms = fetch.robots and start_robots(fetch, origin, state, permit) or {
    charged = true, stamp = origin.stamp, troubled = origin.troubled, pace = state.pace,
    delay = origin.delay ~= 0 and origin.delay or nil,
    interval = limits.interval > 0 and limits.interval or nil,
    wants_witness = health.wants_witness(origin, fetch.run) or fetch.probes ~= nil or nil,
  }
  budgets.charge(state, spider, start, limits.interval, count, not fetch.robots)
  permit.due = state.due
  terms.tight = state.active >= limits.concurrency or fetch.probes ~= nil or nil
  if fetch.robots then return permit, terms end
  if fetch.probes then start_probe(fetch, origin, permit, terms) end
  if fetch.pace then
    budgets.charge_pace(fetch.pace, fetch.delay)
    permit.pace_due, permit.delay = fetch.pace.due, fetch.delay
  end
  return permit, terms
end

return gate

-- Charge a budget for a fetch that did not come through the queue, as a media pipeline's does.
--
-- args: worker; origin; domain; policy
-- result: {token, terms} as take.lua gives them, or {wait} in milliseconds

local rules, budgets = require('rules'), require('budgets')
local origins, handout = require('origins'), require('handout')

local name, policy = args.origin, args.policy
local SOON, WHILE_STOPPED, UNQUEUED = 20, 1000, '@'
local origin, budget = origins.load(name), rules.budget_of(args.domain, name)
local failure = origins.failure(origin, policy.robots)
if failure then return commit({token = '', terms = {failure = failure}}) end

local state = budgets.load(budget, policy.split)
local limits = budgets.limits(budget, state, name, origin, policy)
if not limits then return commit({wait = WHILE_STOPPED}) end
local time = budgets.opening(state, UNQUEUED, limits.concurrency)
if not time or time > now then return commit({wait = time and time - now or SOON}) end

local permit = {budget = budget, split = policy.split, origin = name, time = now}
local terms = {charged = true, tight = true, stamp = origin.stamp, delay = origin.delay, pace = state.pace}
if policy.robots and (origin.valid or 0) <= now then
  if origin.fetching then return commit({wait = SOON}) end
  origins.change(name).fetching, state.active = true, state.active + 1
  permit.robots, terms = 1, {fetch_robots = true}
else
  budgets.charge(state, UNQUEUED, time >= now - limits.slack and time or now, limits.interval, 1)
  permit.due, permit.interval = state.due, limits.interval
end
local token = handout.permit(permit)
handout.save(policy.lease_timeout)
return commit({token = token, terms = terms})

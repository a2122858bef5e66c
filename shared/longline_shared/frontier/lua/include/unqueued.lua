-- A permit for a fetch that does not come from a lane.

local budgets, gate, handout = require('budgets'), require('gate'), require('handout')
local unqueued = {}

local policy = args.policy
local SOON, WHILE_STOPPED, UNQUEUED = 20, 1000, '@'

-- The budget's record, and its limits unless it may not fetch.
function unqueued.budget(fetch)
  local state = budgets.load(fetch.budget, policy.split)
  return state, budgets.limits(fetch.budget, state, fetch.origin, policy)
end

-- Returns {token, terms} as take.lua gives them, or {wait} in milliseconds. `marks` are added to
-- the permit.
function unqueued.permit(fetch, marks)
  local state, limits = unqueued.budget(fetch)
  if not limits then return {wait = WHILE_STOPPED} end
  local time = budgets.opening(state, UNQUEUED, limits.concurrency, not (fetch.robots or marks))
  if not time or time > now then return {wait = time and time - now or SOON} end
  local permit, terms = gate.pass(fetch, UNQUEUED, state, limits, time >= now - limits.slack and time or now, 1)
  permit.spider, terms.tight = nil, true
  for mark, value in pairs(marks or {}) do permit[mark] = value end
  local token = handout.permit(permit)
  handout.save(policy.lease_timeout)
  return {token = token, terms = terms}
end

return unqueued

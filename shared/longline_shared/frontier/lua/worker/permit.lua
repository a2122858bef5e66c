--@include budgets origins
-- Charge a budget for a fetch that did not come through the queue, as a media pipeline's does.
--
-- args: worker; origin; domain; policy
-- result: {token, details} as take.lua gives them, or {false, milliseconds to wait}

local name, policy = args.origin, args.policy
local RETRY, PERMITS = 20, '@'
local origin, budget = load_origin(name), budget_of(args.domain, name)
local notice = down_notice(origin, policy.robots)
if notice then return reply({'', {notice = notice}}) end

local state = load_budget(budget, policy.split)
local interval, slack, concurrency = limits_of(budget, state, name, origin, policy)
if not interval then return reply({false, 1000}) end
local time = opening(state, PERMITS, concurrency)
if not time or time > now then return reply({false, time and time - now or RETRY}) end

local slot = {budget = budget, split = policy.split, origin = name, time = now}
local details = {slot = true, tight = true, stamp = origin.stamp, delay = origin.delay, pace = state.pace}
if policy.robots and (origin.valid or 0) <= now then
  if origin.fetching then return reply({false, RETRY}) end
  change_origin(name).fetching, state.active = true, state.active + 1
  slot.robots, details = 1, {robots = true}
else
  charge(state, PERMITS, time >= now - slack and time or now, interval, 1)
  slot.due, slot.interval = state.due, interval
end
local token = new_token()
call('HSET', P .. 'slots:' .. args.worker, token, pack(slot))
call('ZADD', P .. 'workers', now + policy.lease_timeout, args.worker)
return reply({token, details})

--@include lanes rules
-- The throttle: when a budget allows its next fetch, and how many it has under way.

local budgets = {}
local RIVAL_WAIT, BACKOFF_MEMORY = 25, 120000

local function load_budget(budget, split)
  local key = P .. 'budget:' .. budget .. split
  if not budgets[key] then
    budgets[key] = read_record(key) or {due = 0, hold = 0, active = 0, blocked = {}}
  end
  return budgets[key]
end

-- The strictest of the rule (or the cluster's default), the Scrapy project and the site itself.
-- Returns the interval, how far a late fetch may catch up, and the concurrency; nothing if paused.
local function limits_of(budget, state, origin_name, origin, policy)
  local rule, banned = rule_of(budget)
  rule = rule or {}
  if banned or rule.paused then return end
  local interval, slack = rule.interval or policy.interval, rule.slack or policy.slack
  if not rule.interval and policy.paused then return end
  local own = next(policy.hosts) and policy.hosts[host_of(origin_name)] or policy.project
  local pace = policy.start_pace and (state.pace or policy.start_pace) or 0
  local delay = max(own.delay, pace, policy.robots and origin.delay or 0)
  if delay > interval then interval, slack = delay, min(delay * 0.02, 50) end
  if state.rule ~= rule.interval then
    -- A new rule also governs the wait that is under way.
    if state.interval then state.due, state.interval = state.due - state.interval + interval, interval end
    state.rule = rule.interval
  end
  local concurrency = min(rule.concurrency or policy.concurrency, own.concurrency)
  return interval, slack, origin.since and 1 or concurrency
end

-- Spiders that share a budget take turns: one that was kept waiting is given a moment to come.
local function yields_to_rival(state, spider)
  if not state.rival or state.rival == spider then return false end
  state.rival_until = state.rival_until or now + RIVAL_WAIT
  if now < state.rival_until then return true end
  state.rival, state.rival_until = nil, nil
  return false
end

-- When `spider` may next fetch: now or earlier if at once, or nothing until a fetch ends.
local function opening(state, spider, concurrency)
  local time = max(state.due, state.hold)
  if state.active >= concurrency or time > now then
    if state.user ~= spider and not state.rival then state.rival = spider end
    return state.active < concurrency and time or nil
  end
  return yields_to_rival(state, spider) and state.rival_until or time
end

-- Advance from the previous due time, not from now, so that the rate does not drift (GCRA).
local function charge(state, spider, start, interval, count)
  state.due, state.active, state.user = start + interval * count, state.active + count, spider
  state.interval = interval
  if state.rival == spider then state.rival, state.rival_until = nil, nil end
end

local function free_slot(slot)
  local state = load_budget(slot.budget, slot.split)
  state.active = max(state.active - 1, 0)
  for spider in pairs(state.blocked) do
    schedule_first_claim(spider, slot.budget, now)
    state.blocked[spider] = nil
  end
  return state
end

-- A token is the time of its issue in microseconds, made unique by counting up within a script.
local last_token = clock[1] * 1000000 + clock[2]

local function new_token()
  last_token = last_token + 1
  return struct.pack('>d', last_token)
end

savers[#savers + 1] = function()
  for key, state in pairs(budgets) do
    local memory = (state.level or state.pace) and BACKOFF_MEMORY or 1000
    if state.active > 0 then
      call('SET', key, pack(state))
    else
      call('SET', key, pack(state), 'PXAT', floor(max(state.due, state.hold, now)) + memory)
    end
  end
end

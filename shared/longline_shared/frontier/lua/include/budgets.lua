-- The throttle: when a budget allows its next fetch, and how many it has under way.
--
-- A budget's record has `due` (the rate's next turn), `hold` (the end of a back-off), `active`
-- (permits out), `blocked` (the spiders to schedule when one comes back), `no_hits` (the last
-- worker to ask allows none) and `deaths` ({count, last}: the workers that died with its permits since
-- the site last answered). A host with a delay of its own also has a pace, a record of this kind.

local names, rules = require('names'), require('rules')
local budgets = {}

local RIVAL_WAIT, BACKOFF_MEMORY = 25, 120000
local FIRST_BACKOFF, MAX_BACKOFF, IDLE_AFTER = 1000, 30000, 1000
local WARY_CONCURRENCY = 2
local records = {} -- By key.
local loaded = memo(function(split)
  return memo(function(budget)
    local key = P .. 'budget:' .. budget .. split
    records[key] = read_record(key) or {due = 0, hold = 0, active = 0, blocked = {}}
    return records[key]
  end)
end)

-- `split` tells apart the spiders or egress names that each have the budget to themselves.
function budgets.load(budget, split)
  return loaded[split][budget]
end

function budgets.load_pace(origin, split)
  return budgets.load(names.host_of(origin) .. ' pace', split)
end

function budgets.charge_pace(pace, delay)
  local slack = min(delay * 0.02, 50)
  pace.due = (pace.due >= now - slack and pace.due or now) + delay
end

function budgets.is_idle(state)
  return state.due < now - IDLE_AFTER
end

-- A domain's first page and its robots.txt are one turn.
function budgets.allow_first_page(state)
  state.free_until = now + IDLE_AFTER
  state.due = max(state.due, now)
end

-- The strictest of the rule (or the cluster's default) and the Scrapy project.
-- Returns {interval, slack (how far a late fetch may catch up), concurrency}. For a budget that
-- may not fetch, returns nil and what stops it: 'rule' or 'policy'.
function budgets.limits(budget, state, origin, policy)
  local rule, is_banned = rules.of(budget)
  if is_banned then return nil, 'rule' end
  state.no_hits = policy.paused and not rule.interval or nil
  if state.no_hits then return nil, 'policy' end
  local rate = rule.interval and rule or policy
  local interval, slack = rate.interval, rate.slack
  local own = next(policy.hosts) and policy.hosts[names.host_of(origin)] or policy.project
  local pace = policy.start_pace and (state.pace or policy.start_pace) or 0
  local delay = max(min(own.delay, policy.project.delay), pace)
  if delay > interval then interval, slack = delay, min(delay * 0.02, 50) end
  if state.rule ~= rate.interval then
    -- A new rule or default also governs the wait that is under way.
    if state.interval then state.due, state.interval = state.due - state.interval + interval, interval end
    state.rule = rate.interval
  end
  local concurrency = min(rule.concurrency or policy.concurrency, own.concurrency)
  if state.deaths and state.deaths.count > 1 then concurrency = min(concurrency, WARY_CONCURRENCY) end
  return {interval = interval, slack = slack, concurrency = concurrency}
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
function budgets.opening(state, spider, concurrency, is_page)
  local time = max(is_page and (state.free_until or 0) >= now and 0 or state.due, state.hold)
  if state.active >= concurrency or time > now then
    if state.user ~= spider and not state.rival then state.rival = spider end
    return state.active < concurrency and time or nil
  end
  return yields_to_rival(state, spider) and state.rival_until or time
end

-- Advance from the previous due time, not from now, so that the rate does not drift (GCRA).
function budgets.charge(state, spider, start, interval, count, is_page)
  state.due, state.active, state.user = max(state.due, start + interval * count), state.active + count, spider
  if is_page then state.free_until = nil end
  state.interval = interval
  if state.rival == spider then state.rival, state.rival_until = nil, nil end
end

-- Take back one permit or `count` alike, and schedule the claims that waited for that. Returns the
-- budget's record.
function budgets.release(permit, count)
  local state = budgets.load(permit.budget, permit.split)
  state.active = max(state.active - (count or 1), 0)
  for spider in pairs(state.blocked) do
    require('claims').schedule_first(spider, permit.budget)
    state.blocked[spider] = nil
  end
  return state
end

-- A worker that dies takes with it the news that a site has fallen silent. Without this count, each
-- death would send such a site another full round.
function budgets.note_death(state, worker)
  local deaths = state.deaths or {count = 0}
  if deaths.last ~= worker then state.deaths = {count = deaths.count + 1, last = worker} end
end

-- Give back the turn of a permit that was not used, unless a later one has been charged. Returns
-- true if that has brought its host's pace forward.
function budgets.refund(state, permit)
  if permit.interval > 0 and state.due == permit.due then
    state.due = permit.due - permit.interval
    if permit.spider then require('claims').schedule_first(permit.spider, permit.budget) end
  end
  local pace = permit.pace_due and budgets.load_pace(permit.origin, permit.split)
  if not pace or pace.due ~= permit.pace_due then return false end
  pace.due = pace.due - permit.delay
  return true
end

-- Only a site that asks for less traffic holds back its whole budget.
function budgets.back_off(state, permit, setback)
  if setback.retry_after then
    state.hold = max(state.hold, now + setback.retry_after)
  elseif setback.pushes_back and permit.time >= (state.backed_off or 0) then
    -- Fetches that were under way together fail together and count once. A retry that fails says
    -- more about its URL than about the domain, so only a first try makes the wait longer.
    local level = setback.retry and 0 or state.level or 0
    if not setback.retry then state.level = level + 1 end
    state.hold = max(state.hold, now + min(FIRST_BACKOFF * 2 ^ level, MAX_BACKOFF) * setback.jitter)
    state.backed_off = now
  end
end

on_commit(function()
  local in_use = {}
  for key, state in pairs(records) do
    local memory = (state.level or state.pace or state.no_hits or state.deaths) and BACKOFF_MEMORY or IDLE_AFTER
    if state.active > 0 then
      in_use[#in_use + 1] = key
      in_use[#in_use + 1] = pack(state)
    else
      call('SET', key, pack(state), 'PXAT', digits[floor(max(state.due, state.hold, now)) + memory])
    end
  end
  if in_use[1] then call('MSET', unpack(in_use)) end
end)

return budgets

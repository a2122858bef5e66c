-- Decide whether a setback is its URL's own or the site's, by whether the origin has given good
-- pages since. If no ordinary fetch shows that, have the worker fetch the witness.
--
-- args: worker; policy; origin; path; domain; run (if it has one); arrival (of the request's seed) or
--   waited; setback; started (when the failed fetch began); needed (how many good pages it takes);
--   is_hunch (nothing has failed, so only the witness can show trouble);
--   since (from the last answer, if this is not the first call)
-- result: {verdict, doubts} (see Judgement in ../../leases.py), or {since} with either wait
--   (milliseconds) or the token and terms for fetching the witness

local rules, run_shards, origins = require('rules'), require('run_shards'), require('origins')
local health, trouble, gate = require('health'), require('trouble'), require('gate')
local unqueued = require('unqueued')

local GRACE, GRACE_WHILE_FETCHING = 50, 2000
local LONGEST_BACK_OFF, LONGEST_WAIT, SLOW_DOUBTS = 10000, 65000, 4
local SHORTEST_POLL, LONGEST_POLL = 10, 500

local name, since = args.origin, args.since or now
local run, origin = args.run and run_shards.load(args.run), origins.change(name)
local fetch = {
  origin = name, budget = rules.budget_of(args.domain, name), run = run or nil,
  arrival = args.arrival or now - args.waited, backlog = function() return 1 end,
}

local function verdict(word, doubts)
  return commit({verdict = word, doubts = doubts or 0})
end

local function wait(time)
  health.watch(origin, time - now)
  return commit({since = since, wait = time - now})
end

-- Without the means to tell, the site is taken to be in trouble until a probe shows otherwise.
local function presume_trouble(doubts)
  if args.is_hunch then return verdict('own') end
  health.note_trouble(name, args.setback, args.started, false)
  return verdict('site', doubts)
end

if args.run and not run_shards.accepts(run) then return verdict(args.arrival and 'site' or 'final') end
health.dismiss_witness(origin, args.path)
if args.is_hunch and not health.has_witness(origin) then return verdict('own') end
if origin.trouble then
  local is_over = trouble.has_outlasted(origin.trouble, gate.deadline(fetch, origin, origin.trouble), fetch.run)
  return verdict(is_over and 'final' or 'site')
end
if (origin.troubled or 0) >= args.started then return verdict('site') end

local is_shaky = health.is_shaky(origin) and not args.is_hunch
local goods, latest = health.goods_since(origin, since)
if is_shaky and goods > 0 then return verdict('site', 1) end
if goods >= args.needed then return verdict('own') end
if not origin.witness then return presume_trouble(1) end

local poll = now + min(max((now - since) / 4, SHORTEST_POLL), LONGEST_POLL)
if origin.checking then return wait(poll) end
local state, limits = unqueued.budget(fetch)
local paced = gate.rule_on_pace(fetch)
local time = max(state.hold, origin.hold or 0, paced and paced.time or 0)
if not limits or state.hold > now + LONGEST_BACK_OFF or max(state.due, time) > now + LONGEST_WAIT then
  return presume_trouble(SLOW_DOUBTS)
end
if not health.is_failing(origin) then
  -- Ordinary fetches are going on, and theirs is evidence that costs the site nothing.
  local turn = max(latest + max(limits.interval, fetch.delay or 0), state.hold, origin.hold or 0)
  time = max(time, turn + (state.active > 0 and GRACE_WHILE_FETCHING or GRACE))
end
if time > now then return wait(min(time, poll)) end
-- A site that only lets so many requests through would give them all to the witness.
if is_shaky then return presume_trouble(1) end

local answer = unqueued.permit(fetch, {checks = true})
if answer.wait then return wait(now + answer.wait) end
origin.checking, answer.since, answer.terms.witness = true, since, origin.witness.path
health.watch(origin, 0)
return commit(answer)

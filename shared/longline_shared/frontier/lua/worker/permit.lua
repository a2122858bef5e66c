-- Charge a budget for a fetch that did not come through the queue, as a media pipeline's does.
--
-- args: worker; policy; origin; domain; run (if it has one); waited (how long it has been asking);
--   is_hop (it follows a redirect of another domain's robots.txt, and needs only the budget)
-- result: {token, terms} as take.lua gives them, or {wait} in milliseconds, with `in_trouble` if
--   that is why

local rules, run_shards, gate = require('rules'), require('run_shards'), require('gate')
local unqueued, awaited = require('unqueued'), require('awaited')

local SOON, WHILE_PROBING = 20, 250

local run = args.run and run_shards.load(args.run)
local fetch = {
  origin = args.origin, budget = rules.budget_of(args.domain, args.origin), run = run or nil,
  arrival = now - args.waited, backlog = function() return 1 end,
}
if args.is_hop then return commit(unqueued.permit(fetch, {is_hop = true})) end

if args.run and (not run or run.state == 'closed') then
  return commit({token = '', terms = {failure = {'stopped', 'its crawl was stopped or has expired'}}})
end
if run and run.state == 'paused' then return commit({wait = WHILE_PROBING}) end

local ruling = gate.rule(fetch)
if run_shards.accepts(run) then awaited.note(run, fetch, ruling) end
if not ruling then return commit(unqueued.permit(fetch)) end
if ruling.deadline and args.run and not run_shards.accepts(run) then
  ruling.failure = {'host_down', 'the crawl ended while the site was in trouble'}
end
if ruling.failure then return commit({token = '', terms = {failure = ruling.failure}}) end
local wait = ruling.time and ruling.time - now or ruling.deadline and WHILE_PROBING or SOON
return commit({wait = wait, in_trouble = ruling.deadline ~= nil})

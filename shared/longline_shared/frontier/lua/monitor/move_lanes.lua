-- After a rule has changed, move a run's lanes on one domain to the budgets that now cover them,
-- and schedule those budgets afresh.
--
-- args: sites, each {run, domain, scan (where an earlier call stopped, or '0')}
-- result: the sites with more to do

local names, rules, budgets = require('names'), require('rules'), require('budgets')
local lanes, claims = require('lanes'), require('claims')

local function move(lane, old_budget)
  local _, spider = names.parse_track(lane)
  local _, _, domain, origin = names.parse_lane(lane)
  local budget = rules.budget_of(domain, origin)
  if budget ~= old_budget then
    -- What the site has asked for still stands.
    local backed_off_until = budgets.load(old_budget, '').hold
    if backed_off_until > now then
      local state = budgets.load(budget, '')
      state.hold = max(state.hold, backed_off_until)
    end
    lanes.move(lane, old_budget, budget)
  end
  claims.schedule_first(spider, budget)
end

local unfinished, steps = {}, 100
for _, site in ipairs(args.sites) do
  local is_done = false
  if steps > 0 then
    local scan, found = unpack(call('HSCAN', P .. 'site:' .. site.run .. ':' .. site.domain, site.scan, 'COUNT', 20))
    for i = 1, #found, 2 do move(found[i], found[i + 1]) end
    site.scan, is_done, steps = scan, scan == '0', steps - 0.2 - #found / 2
  end
  if not is_done then unfinished[#unfinished + 1] = site end
end
return commit(unfinished)

--@include budgets
-- After a rule has changed, move a run's lanes on one domain to the budgets that now cover them,
-- and schedule those budgets afresh.
--
-- args: sites, each {run, domain, the cursor of an earlier call or '0'}
-- result: the sites with more to do

local unfinished = {}
for _, wanted in ipairs(args.sites) do
  local id, domain = wanted[1], wanted[2]
  local site = P .. 'site:' .. id .. ':' .. domain
  local page = call('HSCAN', site, wanted[3], 'COUNT', 20)
  for i = 1, #page[2], 2 do
    local lane, old = page[2][i], page[2][i + 1]
    local track, _, _, origin = parse_lane(lane)
    local _, spider = parse_track(track)
    local budget = budget_of(domain, origin)
    if budget ~= old then
      -- What the site has asked for still stands.
      local hold = load_budget(old, '').hold
      if hold > now then load_budget(budget, '').hold = max(load_budget(budget, '').hold, hold) end
      close_lane(lane, old)
      call('HSET', site, lane, budget)
      open_lane(lane, budget)
    end
    schedule_first_claim(spider, budget, now)
  end
  if page[1] ~= '0' then unfinished[#unfinished + 1] = {id, domain, page[1]} end
end
return reply(unfinished)

-- Describe a run's largest domains.
--
-- args: run; start and stop (ranks, largest first); why (also say what each is waiting for)
-- result: {count (of the domains with a backlog), domains (see DomainBacklog in ../../backlog.py;
--   only the first of them if they have many lanes), spiders (the set of those that
--   these domains' requests are for)}

local names, rules = require('names'), require('rules')

local LANES_SAMPLED, DOMAIN_COST = 64, 8
local steps = 1000
local key = P .. 'domains:' .. args.run

-- What holds a lane back, and for how many more milliseconds.
local function obstacle(lane, budget)
  local _, spider = names.parse_track(lane)
  local _, _, _, name = names.parse_lane(lane)
  local _, is_banned = rules.of(budget)
  local own, host = P .. 'budget:' .. budget, P .. 'budget:' .. (names.host_of(name) or name) .. ' pace'
  local found = read_records({P .. 'origin:' .. name, own, own .. ' ' .. spider, host, host .. ' ' .. spider})
  local origin, state, pace = found[1] or {}, found[2] or found[3], found[4] or found[5]
  if is_banned or (state and state.no_hits) then return 'ban' end
  local trouble = origin.robots_trouble or origin.trouble
  if trouble then return 'site', max(trouble.next - now, 0) end
  if (origin.fetching or origin.redirect) and not origin.stale then return 'robots.txt' end
  if (origin.hold or 0) > now then return 'back-off', origin.hold - now end
  if pace and pace.due > max(state and state.due or 0, now) then return 'crawl-delay', pace.due - now end
  if not state then return 'workers' end
  if state.hold > now then return 'back-off', state.hold - now end
  if state.blocked[spider] then return 'concurrency' end
  if state.due <= now then return 'workers' end
  return 'rate', state.due - now
end

local domains, spiders = {}, {}
local largest = call('ZRANGE', key, args.start, args.stop, 'REV', 'WITHSCORES')
for i = 1, #largest, 2 do
  local row = {domain = largest[i], total = tonumber(largest[i + 1])}
  local lanes = call('HRANDFIELD', P .. 'site:' .. args.run .. ':' .. row.domain, LANES_SAMPLED, 'WITHVALUES')
  for j = 1, #lanes, 2 do
    local _, spider, priority = names.parse_track(lanes[j])
    local _, rank = names.parse_lane(lanes[j])
    spiders[spider] = true
    row.high_priority = max(row.high_priority or -math.huge, priority - rank)
    row.low_priority = min(row.low_priority or math.huge, priority - rank)
  end
  if args.why then
    local waiting_for, wait = 'retry', 0
    if lanes[1] then waiting_for, wait = obstacle(lanes[1], lanes[2]) end
    row.waiting_for, row.seconds = waiting_for, (wait or 0) / 1000
  end
  domains[#domains + 1] = row
  steps = steps - DOMAIN_COST - #lanes / 2
  if steps <= 0 then break end
end
return commit({count = call('ZCARD', key), domains = domains, spiders = spiders})

--@include lanes rules origins
-- Describe a run's largest domains.
--
-- args: run; start and stop (ranks, largest first); why (also say what each is waiting for)
-- result: {how many domains have a backlog, rows of {domain, queued, highest priority, lowest
--   priority, what holds it back}, the set of spiders that those rows wait for}

local key = P .. 'domains:' .. args.run

local function obstacle(lane, budget)
  local track, _, _, name = parse_lane(lane)
  local _, spider = parse_track(track)
  local rule, banned = rule_of(budget)
  local state = read_record(P .. 'budget:' .. budget) or read_record(P .. 'budget:' .. budget .. ' ' .. spider)
  local origin = load_origin(name)
  if banned or (rule and rule.paused) then return {'ban', 0} end
  if origin.fetching then return {'robots.txt', 0} end
  if not state then return {'workers', 0} end
  if state.hold > now then return {'back-off', state.hold - now} end
  if state.blocked[spider] then return {'concurrency', 0} end
  if state.due <= now then return {'workers', 0} end
  return {origin.delay and origin.delay == state.interval and 'crawl-delay' or 'rate', state.due - now}
end

local rows, spiders = {}, {}
local largest = call('ZRANGE', key, args.start, args.stop, 'REV', 'WITHSCORES')
for i = 1, #largest, 2 do
  local lanes = call('HRANDFIELD', P .. 'site:' .. args.run .. ':' .. largest[i], 64, 'WITHVALUES')
  local high, low = false, false
  for j = 1, #lanes, 2 do
    local spider, priority, rank = lanes[j]:match('^%S+ (%S+) (%S+) (%S+)')
    spiders[spider] = true
    high, low = max(high or -math.huge, priority - rank), min(low or math.huge, priority - rank)
  end
  local why = args.why and (lanes[1] and obstacle(lanes[1], lanes[2]) or {'retry', 0})
  rows[#rows + 1] = {largest[i], tonumber(largest[i + 1]), high, low, why}
end
return reply({call('ZCARD', key), rows, spiders})

-- Whose turn it is.
--
-- A track is one run's work for one spider at one priority. Its lanes are grouped by budget. The
-- tracks with work for a budget hold claims on it, and only the first claim is scheduled. So a
-- lease costs the same however many crawls share a domain.

local turn, turn_step = nil, 2 ^ -44
local woken = {}

-- A fraction that grows with each call: added to a score, it sends a member behind its equals.
local function next_turn()
  turn = (turn or tonumber(call('HGET', P .. 'state', 'turn')) or 0) + 1
  return turn * turn_step
end

local function parse_track(track)
  return track:match('^(%S+) (%S+) (%S+)$')
end

-- Returns the track, rank, domain and origin.
local function parse_lane(lane)
  return lane:match('^(%S+ %S+ %S+) (%S+) (%S+) (%S+)$')
end

local function run_of(track_or_lane)
  return track_or_lane:match('^%S+')
end

local function schedule(track, budget, time)
  local _, spider, priority = parse_track(track)
  call('ZADD', P .. 'ready:' .. track, time, budget)
  if time <= now then
    call('ZADD', P .. 'turns:' .. spider, 'NX', next_turn() - priority, track)
  else
    call('ZADD', P .. 'tracks:' .. spider, 'LT', time, track)
  end
  woken[spider] = true
end

local function schedule_first_claim(spider, budget, time)
  local track = call('ZRANGE', P .. 'claims:' .. spider .. ':' .. budget, '0', '0')[1]
  if track then schedule(track, budget, time) end
end

local function add_claim(track, budget)
  local _, spider, priority = parse_track(track)
  local claims = P .. 'claims:' .. spider .. ':' .. budget
  if call('ZADD', claims, 'NX', next_turn() - priority, track) == 1
    and call('ZRANK', claims, track) == 0 then
    schedule(track, budget, now)
  end
end

local function drop_claim(track, budget, next_time)
  local _, spider = parse_track(track)
  call('ZREM', P .. 'ready:' .. track, budget)
  if call('ZREM', P .. 'claims:' .. spider .. ':' .. budget, track) == 1 then
    schedule_first_claim(spider, budget, next_time or now)
  end
end

local function open_lane(lane, budget, first)
  local track, rank, _, origin = parse_lane(lane)
  local score = rank + (first and 0 or next_turn())
  call('ZADD', P .. 'lanes:' .. track .. ':' .. budget, 'NX', score, rank .. ' ' .. origin)
  add_claim(track, budget)
end

-- Take a lane out of its budget's rotation. It keeps its entries.
local function close_lane(lane, budget, next_time)
  local track, rank, _, origin = parse_lane(lane)
  local lanes = P .. 'lanes:' .. track .. ':' .. budget
  call('ZREM', lanes, rank .. ' ' .. origin)
  if call('EXISTS', lanes) == 1 then return false end
  drop_claim(track, budget, next_time)
  return true
end

local function site_key(lane)
  local _, _, domain = parse_lane(lane)
  return P .. 'site:' .. run_of(lane) .. ':' .. domain
end

local function wake_worker(spider, worker)
  if call('ZREM', P .. 'hungry:' .. spider, worker) == 1 then
    call('PUBLISH', 'longline:workers:' .. worker, P)
  end
end

savers[#savers + 1] = function()
  if turn then call('HSET', P .. 'state', 'turn', turn) end
  for spider in pairs(woken) do
    -- `taker` is about to ask for work itself, and wakes another worker if it leaves some.
    if spider ~= args.taker then
      local worker = call('ZRANGE', P .. 'hungry:' .. spider, '0', '0')[1]
      if worker then wake_worker(spider, worker) end
    end
  end
end

-- Lanes: putting entries in and taking them out, and each track's rotation of lanes for a budget.

local names, rules = require('names'), require('rules')
local schedule, claims = require('schedule'), require('claims')
local lanes = {}

local CHOICE = 1000
local keys = memo(function(lane) return P .. 'lane:' .. lane end)

local function site_key(lane)
  local _, _, domain = names.parse_lane(lane)
  return P .. 'site:' .. names.run_of(lane) .. ':' .. domain
end

-- Returns the key of the lane's rotation, its member there, its track and its rank.
local function place_of(lane, budget)
  local track, rank, _, origin = names.parse_lane(lane)
  return P .. 'lanes:' .. track .. ':' .. budget, rank .. ' ' .. origin, track, rank
end

function lanes.open(lane, budget, first)
  local rotation, member, track, rank = place_of(lane, budget)
  call('ZADD', rotation, 'NX', rank + (first and 0 or schedule.next_turn()), member)
  claims.add(track, budget)
end

-- Take a lane out of its rotation. It keeps its entries. Returns true if the track's claim went too.
function lanes.close(lane, budget)
  local rotation, member, track = place_of(lane, budget)
  call('ZREM', rotation, member)
  if call('EXISTS', rotation) == 1 then return false end
  claims.drop(track, budget)
  return true
end

-- The budget that a lane is under, or false if it has no entries.
function lanes.budget_of(lane)
  return call('HGET', site_key(lane), lane)
end

function lanes.move(lane, old_budget, budget)
  lanes.close(lane, old_budget)
  call('HSET', site_key(lane), lane, budget)
  lanes.open(lane, budget)
end

-- The lane whose turn it is, with its domain and origin, and whether others wait behind it.
function lanes.first(track, budget)
  local members = call('ZRANGE', P .. 'lanes:' .. track .. ':' .. budget, '0', '1')
  if not members[1] then return end
  local member, domain = members[1], names.parse_budget(budget)
  local space = member:find(' ', 1, true)
  local origin = member:sub(space + 1)
  return track .. ' ' .. member:sub(1, space) .. domain .. ' ' .. origin, domain, origin, members[2] ~= nil
end

function lanes.give_way(lane, budget)
  local rotation, member, _, rank = place_of(lane, budget)
  call('ZADD', rotation, 'XX', rank + schedule.next_turn(), member)
end

function lanes.length(lane)
  return call('LLEN', keys[lane])
end

function lanes.peek(lane)
  return call('LINDEX', keys[lane], '0')
end

-- Put any one of the lane's first entries at its front.
function lanes.bring_any_forward(lane)
  local key = keys[lane]
  local data = call('LINDEX', key, clock[2] % min(call('LLEN', key), CHOICE))
  call('LREM', key, 1, data)
  call('LPUSH', key, data)
end

function lanes.push(lane, entries, front)
  if call(front and 'LPUSH' or 'RPUSH', keys[lane], unpack(entries)) == #entries then
    local _, _, domain, origin = names.parse_lane(lane)
    local budget = rules.budget_of(domain, origin)
    call('HSET', site_key(lane), lane, budget)
    lanes.open(lane, budget)
  end
end

-- Remove a lane with whatever it holds. Returns true if the track's claim went too.
function lanes.remove(lane, budget)
  call('UNLINK', keys[lane])
  call('HDEL', site_key(lane), lane)
  return lanes.close(lane, budget)
end

-- Returns up to `count` entries, and true if that has ended the track's claim. `length` is the
-- lane's, if the caller knows it.
function lanes.pop(lane, budget, count, length)
  local entries = call('LPOP', keys[lane], digits[count]) or {}
  if #entries == count and (length and length - count or lanes.length(lane)) > 0 then return entries end
  return entries, lanes.remove(lane, budget)
end

return lanes

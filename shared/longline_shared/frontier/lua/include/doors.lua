-- The doors that a tracked run has queued and has had no answer from, by domain. Without a door's
-- cookie, a page that lies deeper may answer 404 although it is there.

local entry, names = require('entry'), require('names')
local doors = {}

local function read(run, lane)
  local key, _, _, domain = P .. 'doors:' .. run.id, names.parse_lane(lane)
  local stored = call('HGET', key, domain)
  return stored and unpacked(stored) or {}, key, domain
end

-- `depth` is nil for one that has answered.
function doors.set(run, lane, data, depth)
  local depths, key, domain = read(run, lane)
  if depths[entry.fingerprint(data)] == depth then return end
  depths[entry.fingerprint(data)], run.has_doors = depth, true
  if next(depths) then call('HSET', key, domain, pack(depths)) else call('HDEL', key, domain) end
end

function doors.is_any_shut(run, lane, before_depth)
  for _, depth in pairs((read(run, lane))) do
    if depth < before_depth then return true end
  end
end

return doors

-- The doors that a tracked run has queued and that are still shut, by domain. Without a door's
-- cookie, another page may answer 404 although it is there.

local entry, names = require('entry'), require('names')
local doors = {}

local function read(run, lane)
  local key, _, _, domain = P .. 'doors:' .. run.id, names.parse_lane(lane)
  local stored = call('HGET', key, domain)
  return stored and unpacked(stored) or {}, key, domain
end

-- `depth` is nil for one that has opened.
function doors.set(run, lane, data, depth)
  local depths, key, domain = read(run, lane)
  if depths[entry.fingerprint(data)] == depth then return end
  depths[entry.fingerprint(data)], run.has_doors = depth, true
  if next(depths) then call('HSET', key, domain, pack(depths)) else call('HDEL', key, domain) end
end

function doors.is_another_shut(run, lane, data, before_depth)
  for fingerprint, depth in pairs((read(run, lane))) do
    if depth < before_depth and fingerprint ~= entry.fingerprint(data) then return true end
  end
end

return doors

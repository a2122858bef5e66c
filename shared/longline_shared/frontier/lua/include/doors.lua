-- The doors that a tracked run has queued and that are still shut, by domain. Without a door's
-- cookie, another page may answer 404 although it is there.

local entry, names = require('entry'), require('names')
local doors = {}

local function read(run, lane)
  local key, _, _, domain = P .. 'doors:' .. run.id, names.parse_lane(lane)
  local stored = call('HGET', key, domain)
  return stored and unpacked(stored) or {}, key, domain
end

-- `is_shut` is true or nil.
function doors.set(run, lane, data, is_shut)
  local shut, key, domain = read(run, lane)
  if shut[entry.fingerprint(data)] == is_shut then return end
  shut[entry.fingerprint(data)], run.has_doors = is_shut, true
  if next(shut) then call('HSET', key, domain, pack(shut)) else call('HDEL', key, domain) end
end

function doors.is_another_shut(run, lane, data)
  local shut = read(run, lane)
  shut[entry.fingerprint(data)] = nil
  return next(shut) ~= nil
end

return doors

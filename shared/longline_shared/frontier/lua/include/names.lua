-- The parts of the names of tracks, lanes and budgets.

local names = {}

-- Returns the run, spider and priority. It takes a lane too.
function names.parse_track(track)
  return track:match('^(%S+) (%S+) (%S+)')
end

-- Returns the track, rank, domain and origin.
function names.parse_lane(lane)
  return lane:match('^(%S+ %S+ %S+) (%S+) (%S+) (%S+)$')
end

local runs = memo(function(name) return name:sub(1, (name:find(' ', 1, true) or 0) - 1) end)

function names.run_of(track_or_lane)
  return runs[track_or_lane]
end

function names.spider_of_worker(worker)
  return worker:match('^%S+')
end

-- Returns the domain, and the host if the budget is one's own, or else the domain again.
function names.parse_budget(budget)
  if not budget:find('/', 1, true) then return budget, budget end
  local domain, host = budget:match('^([^/]+)/?(.*)$')
  return domain, host ~= '' and host or domain
end

function names.host_of(origin)
  return origin:match('//(%b[])') or origin:match('//([^:]-)%.?:') or origin:match('//(.-)%.?$')
end

return names

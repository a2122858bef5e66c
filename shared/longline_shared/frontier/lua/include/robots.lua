-- The state of an origin's robots.txt.
--
-- In an origin's record: `stamp` (names the last good copy; empty if that allows everything);
-- `valid` (until when the copy serves); `delay` (its Crawl-delay); `fetching`; `stale` (the last
-- refresh failed, so pages do not wait for the next); `redirect` ({url, hops, time, tries}: where
-- and when the fetch goes on); `first` (the domain was idle, so a page may follow at once);
-- `robots_trouble` (only while there is no copy); and `excuse` (a proxy's failure, which the next
-- request is to bear).

local origins, health = require('origins'), require('health')
local robots = {}

local STALE_LIFE = 60000

function robots.is_due(origin)
  return args.policy.robots and (origin.valid or 0) <= now
end

function robots.may_go_on_stale(origin)
  return origin.stale and origin.valid > now - STALE_LIFE
end

-- The last good copy serves for a while longer.
function robots.keep_stale(origin, ttl)
  origin.stale, origin.valid = true, now + min(ttl, STALE_LIFE)
end

function robots.end_fetch(name)
  origins.change(name).fetching = nil
  health.wake(name)
end

return robots

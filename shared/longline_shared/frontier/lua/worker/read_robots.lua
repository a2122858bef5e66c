-- Read a robots.txt. If the cache has let go of it, the origin's is fetched again.
--
-- args: origin; stamp
-- result: its compressed text, or false

local origins = require('origins')

local body = call('GET', P .. 'robots:' .. args.stamp)
if not body and origins.load(args.origin).stamp == args.stamp then
  local origin = origins.change(args.origin)
  origin.stamp, origin.valid, origin.stale = nil, nil, nil
end
return commit(body)

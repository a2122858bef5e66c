-- Drop some of what has had its time, and make room if Redis is short of it.
--
-- args: room (see ../include/room.lua); on the home shard, retention, and short (the bytes that
--   other shards need, which only forgetting archived runs can give them)
-- result: {short (bytes), more (whether to call again at once), forgotten (a memory to delete)}

local archive, cache, room = require('archive'), require('cache'), require('room')

local AT_ONCE = 100

local more = cache.trim(0)
for count = 1, args.retention and AT_ONCE or 0 do
  local run = archive.oldest(now - args.retention)
  if not run then break end
  archive.forget(run)
  more = more or count == AT_ONCE
end
if args.short then room.shrink_archive(args.short) end
local _, short = room.make()
local forgotten = args.retention and call('SRANDMEMBER', P .. 'forgotten') or nil
return commit({short = short, more = more, forgotten = forgotten})

-- The index of what can be learned again: origins' records and robots.txt files. Each expires by
-- itself, and the oldest go early when Redis is short of memory.

local cache = {}

local INDEX = P .. 'cached'
local ORIGIN_SIZE = 400 -- About what Redis spends on a small key and its place in the index.
local AT_ONCE = 250

-- A member is a key without its prefix. That of a robots.txt starts with the file's size.
local function index(member, key, expiry)
  call('PEXPIREAT', key, expiry, 'GT')
  local is_new = call('ZADD', INDEX, 'GT', expiry, member) == 1
  if call('PEXPIREAT', INDEX, expiry, 'GT') == 0 and call('PEXPIREAT', INDEX, expiry, 'NX') == 1 then
    call('HDEL', P .. 'state', 'robots_bytes') -- The index had expired, with all that it counted.
  end
  return is_new
end

function cache.save_origin(name, record, expiry)
  call('SET', P .. 'origin:' .. name, pack(record), 'PXAT', expiry)
  index('0 origin:' .. name, P .. 'origin:' .. name, expiry)
end

-- Keep a robots.txt until `expiry` at least. Without a `body`, only if it is there already.
function cache.keep_robots(stamp, body, expiry)
  local key = P .. 'robots:' .. stamp
  if body then call('SET', key, body, 'NX', 'PXAT', expiry) end
  local size = call('STRLEN', key)
  if size > 0 and index(size .. ' robots:' .. stamp, key, expiry) then
    call('HINCRBY', P .. 'state', 'robots_bytes', size)
  end
end

function cache.size()
  local count = call('ZCARD', INDEX)
  return count > 0 and count * ORIGIN_SIZE + (call('HGET', P .. 'state', 'robots_bytes') or 0) or 0
end

-- Drop what has expired, and beyond that the oldest until about `bytes` are free.
-- Returns true if there is more to drop.
function cache.trim(bytes)
  for _ = 1, AT_ONCE do
    local member, expiry = unpack(call('ZRANGE', INDEX, '0', '0', 'WITHSCORES'))
    if not member or (bytes <= 0 and tonumber(expiry) > now) then return false end
    local size, key = member:match('^(%d+) (.+)$')
    call('DEL', P .. key)
    call('ZREM', INDEX, member)
    if size ~= '0' then call('HINCRBY', P .. 'state', 'robots_bytes', '-' .. size) end
    bytes = bytes - size - ORIGIN_SIZE
  end
  return true
end

return cache

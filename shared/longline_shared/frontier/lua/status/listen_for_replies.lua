-- Home shard. Note how far a listener has read the log of replies, and drop what all have read.
-- A listener that does not call again within its ttl is forgotten. The log goes with the last one.
--
-- args: listener; ttl (0 to leave); position (the last id that it has read, or '' to start now)
-- result: its position, or false if it had been forgotten, and so may have missed replies

local log, listeners = P .. 'reply-log', P .. 'listeners'
local position = args.position
if position == '' then
  local newest = call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
  position = newest and newest[1] or '0-0'
elseif call('HEXISTS', listeners, args.listener) == 0 then
  return commit(false)
end
call('HSET', listeners, args.listener, pack({expires = now + args.ttl, position = position}))

-- An id starts with its millisecond, which is as finely as the log is trimmed.
local stored, oldest, expires = call('HGETALL', listeners), math.huge, now
for i = 1, #stored, 2 do
  local listener = unpacked(stored[i + 1])
  if listener.expires <= now then
    call('HDEL', listeners, stored[i])
  else
    oldest = min(oldest, tonumber(listener.position:match('%d+')))
    expires = max(expires, listener.expires)
  end
end
if expires > now then
  call('XTRIM', log, 'MINID', oldest)
  call('PEXPIREAT', log, expires)
  call('PEXPIREAT', listeners, expires)
else
  call('UNLINK', log)
end
return commit(position)

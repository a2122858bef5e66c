#!lua flags=allow-oom
-- Move entries from a user's key to a hold, where they stay until the frontier has them. It runs in
-- the slot of the user's key and not on a shard, so it has no prelude.
--
-- keys: the user's list, set or sorted set; the hold
-- args: the source's cursor; how many entries to take at most
-- result: {position of the first entry, the entries as MessagePack}; the key's type if entries
--   cannot be taken from it; or nothing

local key, hold, cursor = KEYS[1], KEYS[2], tonumber(ARGV[1])
local first, past, held = unpack(redis.call('HMGET', hold, 'first', 'past', 'entries'))
past = tonumber(past or 0)
if held and cursor < past then return {tonumber(first), held} end
if held then redis.call('HDEL', hold, 'entries') end

local kind, entries = redis.call('TYPE', key).ok, {}
if kind == 'list' then
  entries = redis.call('LPOP', key, ARGV[2])
elseif kind == 'set' then
  entries = redis.call('SPOP', key, ARGV[2])
elseif kind == 'zset' then
  local with_scores = redis.call('ZPOPMAX', key, ARGV[2])
  for i = 1, #with_scores, 2 do entries[#entries + 1] = with_scores[i] end
else
  return kind ~= 'none' and kind
end
-- The caller's cursor may be old, and a position that has been used would be passed over.
first, held = math.max(cursor, past), cmsgpack.pack(entries)
redis.call('HSET', hold, 'first', first, 'past', first + #entries, 'entries', held)
return {first, held}

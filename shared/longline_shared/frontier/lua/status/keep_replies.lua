-- Home shard. Keep replies until they are collected, and wake whoever waits for them.
-- Every REST node offers every reply of a source, and only the first offer counts.
--
-- args: replies (rows of {uuid, appid, the reply or '' for one that is expected, position});
--   source (or '' if the replies come only once); ttl; channel
-- result: true

local mark = args.source ~= '' and tonumber(call('HGET', P .. 'marks', args.source) or -1)
local last
for _, row in ipairs(args.replies) do
  local uuid, appid, value, position = unpack(row)
  if not mark or position > mark then
    local key = P .. 'reply:' .. uuid
    call('HSET', key, appid, pack({now + args.ttl, value}))
    call('PEXPIRE', key, args.ttl)
    if value ~= '' then call('PUBLISH', args.channel, pack({appid, uuid})) end
    last = position
  end
end
if mark and last then call('HSET', P .. 'marks', args.source, last) end
return reply(true)

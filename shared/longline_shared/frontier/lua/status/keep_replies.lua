-- Home shard. Keep replies until they are collected, and wake whoever waits for them. While a
-- client listens, also append them to the log that listen_for_replies.lua trims.
-- Every REST process offers every reply of a source, and only the first offer counts.
--
-- args: replies (each with value, or '' for one that is expected; position; and uuid and appid if
--   it answers a command); source (or '' if the replies come only once); ttl; channel
-- result: true

local cursor = args.source ~= '' and tonumber(call('HGET', P .. 'marks', args.source) or -1)
local listened_until = call('PEXPIRETIME', P .. 'listeners')
local last
for _, row in ipairs(args.replies) do
  if not cursor or row.position > cursor then
    if row.uuid then
      local key = P .. 'reply:' .. row.uuid
      call('HSET', key, row.appid, pack({now + args.ttl, row.value}))
      call('PEXPIRE', key, args.ttl)
      if row.value ~= '' then call('PUBLISH', args.channel, pack({row.appid, row.uuid})) end
    end
    if listened_until > 0 and row.value ~= '' then
      call('XADD', P .. 'reply-log', '*', 'value', row.value)
    end
    last = row.position
  end
end
if listened_until > 0 then call('PEXPIREAT', P .. 'reply-log', listened_until) end
if cursor and last then call('HSET', P .. 'marks', args.source, last) end
return commit(true)

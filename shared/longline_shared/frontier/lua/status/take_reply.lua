-- Home shard. Hand a reply over, once.
--
-- args: uuid; appid (or '' for whichever app has used the uuid)
-- result: {how many apps match, the reply or '' unless exactly one does and its reply has come}

local key = P .. 'reply:' .. args.uuid
local stored, matches, owner, value = call('HGETALL', key), 0, nil, ''
for i = 1, #stored, 2 do
  local entry = unpacked(stored[i + 1])
  -- The key lives as long as its youngest entry.
  if entry[1] <= now then
    call('HDEL', key, stored[i])
  elseif args.appid == '' or args.appid == stored[i] then
    matches, owner, value = matches + 1, stored[i], entry[2]
  end
end
if matches ~= 1 then return commit({matches, ''}) end
if value ~= '' then call('HDEL', key, owner) end
return commit({1, value})

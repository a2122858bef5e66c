-- Count the domains from which a spider's workers could fetch right now, over its first tracks.
--
-- args: spider
-- result: the count

local tracks, count = {}, 0
for _, track in ipairs(call('ZRANGE', P .. 'turns:' .. args.spider, 0, 999)) do tracks[track] = true end
for _, track in ipairs(call('ZRANGEBYSCORE', P .. 'tracks:' .. args.spider, '-inf', now, 'LIMIT', 0, 1000)) do
  tracks[track] = true
end
for track in pairs(tracks) do count = count + call('ZCOUNT', P .. 'ready:' .. track, '-inf', now) end
return commit(count)

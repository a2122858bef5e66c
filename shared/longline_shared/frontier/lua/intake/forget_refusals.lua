-- Home shard. Drop what open_runs.lua has noted of commands that will not be replayed.
--
-- args: refusals (the key); position (the cursor's)
-- result: true

local notes = call('HGETALL', args.refusals)
for i = 1, #notes, 2 do
  if tonumber(notes[i + 1]) < args.position then call('HDEL', args.refusals, notes[i]) end
end
return commit(true)

-- Read this shard's copies of runs, and leave their decoding to the caller.
--
-- args: runs (ids, at least one)
-- result: each record as it is stored, or false

local keys = {}
for i, id in ipairs(args.runs) do keys[i] = P .. 'run:' .. id end
return commit(call('MGET', unpack(keys)))

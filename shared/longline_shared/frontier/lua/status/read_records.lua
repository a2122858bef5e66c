-- Read records.
--
-- args: names (keys without the shard's prefix)
-- result: {now, overflow_read (how far the overflow topic has come back), records (each, or false)}

local records = {}
for i, name in ipairs(args.names) do records[i] = read_record(P .. name) end
local overflow_read = tonumber(call('HGET', P .. 'state', 'drained')) or 0
return commit({now = now, overflow_read = overflow_read, records = records})

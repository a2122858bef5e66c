-- Read records.
--
-- args: names (keys without the shard's prefix)
-- result: {now, overflow_read (how far the overflow topic has come back), records (each, or false)}

local keys = {}
for i, name in ipairs(args.names) do keys[i] = P .. name end
local overflow_read = tonumber(call('HGET', P .. 'state', 'drained')) or 0
return commit({now = now, overflow_read = overflow_read, records = read_records(keys)})

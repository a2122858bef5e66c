-- Read records.
--
-- args: names (keys without the shard's prefix)
-- result: {now, how far the overflow topic has been drained, each record or false}

local records = {}
for i, name in ipairs(args.names) do records[i] = read_record(P .. name) end
return reply({now, tonumber(call('HGET', P .. 'state', 'drained')) or 0, records})

-- Home shard. Record that a process is alive, and add what it has counted since its last report.
-- A counter is a lifetime total with buckets for the last hour's minutes and the last week's hours.
--
-- args: id; process (its description, or '' as it leaves); counts (name to amount); failures
-- result: true

local function add(buckets, bucket, amount, kept)
  local fresh = {}
  for i = 1, #buckets, 2 do
    if buckets[i] == bucket then
      amount = amount + buckets[i + 1]
    elseif buckets[i] >= bucket - kept then
      fresh[#fresh + 1] = buckets[i]
      fresh[#fresh + 1] = buckets[i + 1]
    end
  end
  fresh[#fresh + 1] = bucket
  fresh[#fresh + 1] = amount
  return fresh
end

for name, amount in pairs(args.counts) do
  local stored = call('HGET', P .. 'counters', name)
  local counter = stored and unpacked(stored) or {0, {}, {}}
  call('HSET', P .. 'counters', name, pack({
    counter[1] + amount,
    add(counter[2], floor(now / 60000), amount, 60),
    add(counter[3], floor(now / 3600000), amount, 168),
  }))
end
if args.failures[1] then
  call('LPUSH', P .. 'failures', unpack(args.failures))
  call('LTRIM', P .. 'failures', 0, 99)
end
if args.process == '' then
  call('HDEL', P .. 'nodes', args.id)
else
  call('HSET', P .. 'nodes', args.id, pack({now, args.process}))
end
return commit(true)

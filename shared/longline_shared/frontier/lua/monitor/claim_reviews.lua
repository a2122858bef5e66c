-- Settle the reviews that a monitor has finished, then claim the next runs that are due for one.
-- A claim lapses, so a monitor that dies holds nothing.
--
-- args: settled, each {run, the claim on it or 0, the time of its next review or 0}; count;
--   lease_timeout
-- result: {runs, the claim on them, milliseconds until the next is due}

local DUE = P .. 'due'
for _, settled in ipairs(args.settled) do
  local id, claim, later = unpack(settled)
  -- A different score means that something has happened to the run since it was claimed.
  if tonumber(call('ZSCORE', DUE, id)) == claim then call('ZREM', DUE, id) end
  if later > 0 then call('ZADD', DUE, 'LT', later, id) end
end

local claim = now + args.lease_timeout + 0.5
local ids = call('ZRANGEBYSCORE', DUE, '-inf', now, 'LIMIT', 0, args.count)
for _, id in ipairs(ids) do call('ZADD', DUE, claim, id) end
local first = tonumber(call('ZRANGE', DUE, '0', '0', 'WITHSCORES')[2])
return reply({ids, claim, first and first - now or args.lease_timeout})

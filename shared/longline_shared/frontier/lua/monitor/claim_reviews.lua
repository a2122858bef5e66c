-- Settle the reviews that a monitor has finished, then lease it the next runs that are due for one.
-- A review lease lapses, so a monitor that dies holds nothing.
--
-- args: settled, each {run, lease (or 0), later (the time of its next review, or 0)}; count;
--   lease_timeout
-- result: {runs, lease, wait (milliseconds until the next is due)}

local DUE = P .. 'due'
for _, review in ipairs(args.settled) do
  -- A different score means that something has happened to the run since it was leased.
  if tonumber(call('ZSCORE', DUE, review.run)) == review.lease then call('ZREM', DUE, review.run) end
  if review.later > 0 then call('ZADD', DUE, 'LT', review.later, review.run) end
end

local lease = now + args.lease_timeout + 0.5
local ids = call('ZRANGEBYSCORE', DUE, '-inf', now, 'LIMIT', 0, args.count)
for _, id in ipairs(ids) do call('ZADD', DUE, lease, id) end
return commit({runs = ids, lease = lease, wait = min(first_score(DUE) - now, args.lease_timeout)})

-- Settle the reviews that a monitor has finished, then lease it the next runs that are due for one.
-- A review lease lapses, so a monitor that dies holds nothing. When more are due than one call can
-- lease, they wait in `overdue`, where the apps take turns.
--
-- args: settled, each {run, lease (or 0), later (the time of its next review, or 0)}; count;
--   lease_timeout
-- result: {runs, lease, wait (milliseconds until the next is due)}

local DUE, OVERDUE, LAST_TURNS = P .. 'due', P .. 'overdue', P .. 'overdue:apps'
local LINED_UP_AT_ONCE = 200

-- Each run's turn is the one after its app's last.
local function line_up(ids)
  local front = first_score(OVERDUE)
  if front == math.huge then front = 0 end
  for _, id in ipairs(ids) do
    if not call('ZSCORE', OVERDUE, id) then
      local run = read_record(P .. 'crawl:' .. id) or read_record(P .. 'run:' .. id) or {}
      local app = run.appid or ''
      local turn = digits[max(tonumber(call('ZSCORE', LAST_TURNS, app)) or 0, front) + 1]
      call('ZADD', LAST_TURNS, turn, app)
      call('ZADD', OVERDUE, turn, id)
    end
  end
  if ids[1] then call('ZREM', DUE, unpack(ids)) end
end

local function next_in_line()
  local ids = call('ZRANGE', OVERDUE, 0, args.count - 1)
  local last = call('ZSCORE', OVERDUE, ids[#ids])
  call('ZREM', OVERDUE, unpack(ids))
  if call('EXISTS', OVERDUE) == 0 then
    call('UNLINK', LAST_TURNS)
  else
    local served = call('ZRANGEBYSCORE', LAST_TURNS, '-inf', '(' .. last, 'LIMIT', 0, args.count)
    if served[1] then call('ZREM', LAST_TURNS, unpack(served)) end
  end
  return ids
end

for _, review in ipairs(args.settled) do
  -- A different score means that something has happened to the run since it was leased.
  if tonumber(call('ZSCORE', DUE, review.run)) == review.lease then call('ZREM', DUE, review.run) end
  if review.later > 0 then call('ZADD', DUE, 'LT', review.later, review.run) end
end

local ids = call('ZRANGEBYSCORE', DUE, '-inf', now, 'LIMIT', 0, LINED_UP_AT_ONCE)
if #ids > args.count or call('EXISTS', OVERDUE) == 1 then
  line_up(ids)
  -- Another app's may be behind those, so all are lined up before any is reviewed.
  ids = #ids < LINED_UP_AT_ONCE and next_in_line() or {}
end
local lease = now + args.lease_timeout + 0.5
for _, id in ipairs(ids) do call('ZADD', DUE, lease, id) end
local wait = call('EXISTS', OVERDUE) == 1 and 0 or min(first_score(DUE) - now, args.lease_timeout)
return commit({runs = ids, lease = lease, wait = wait})

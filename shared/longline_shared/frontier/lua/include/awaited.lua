-- The origins in trouble that each run waits for, with their deadlines. Only `status` reads this.

local awaited = {}

function awaited.note(run, fetch, ruling)
  local key, deadline = P .. 'awaited:' .. run.id, ruling and ruling.deadline or fetch.deadline
  if deadline then
    call('ZADD', key, deadline, fetch.origin)
    run.awaits = true
  elseif run.awaits and call('ZREM', key, fetch.origin) == 1 then
    run.awaits = call('EXISTS', key) == 1 or nil
  end
end

-- A request has had its last fetch from an origin, and no other may come to say that the wait is over.
function awaited.end_if_overdue(run, origin)
  local key = P .. 'awaited:' .. run.id
  if (tonumber(call('ZSCORE', key, origin)) or math.huge) <= now then call('ZREM', key, origin) end
end

return awaited

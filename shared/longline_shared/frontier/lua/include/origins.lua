-- What the cluster knows of an origin: its robots.txt, and whether it answers.

local lanes = require('lanes')
local origins = {}

local SILENCE_MEMORY, DOWN_TIME, WAITERS_AT_ONCE = 180000, 60000, 50
local loaded, changed = {}, {}

function origins.load(name)
  if not loaded[name] then
    local stored = call('HGET', P .. 'origin:' .. name, 'state')
    local origin = stored and unpacked(stored) or {}
    if origin.failed and origin.failed < now - SILENCE_MEMORY then
      origin.since, origin.tries, origin.failed = nil, nil, nil
    end
    loaded[name] = origin
  end
  return loaded[name]
end

function origins.change(name)
  changed[name] = origins.load(name)
  return changed[name]
end

-- While an origin is down, its requests fail without a fetch. Returns the reason and its detail.
function origins.failure(origin, obeying)
  if origin.down and origin.down > now and (obeying or origin.notice[1] == 'host_down') then
    return origin.notice
  end
end

function origins.note_answer(name)
  local origin = origins.change(name)
  origin.since, origin.tries, origin.failed = nil, nil, nil
end

-- Count a failure to reach the origin, and give it up if that has lasted for `patience`.
function origins.note_silence(name, patience, failure)
  local origin = origins.change(name)
  origin.since, origin.tries, origin.failed = origin.since or now, (origin.tries or 0) + 1, now
  if patience == 0 or (origin.tries >= 3 and now - origin.since >= patience) then
    origin.down, origin.notice = now + DOWN_TIME, failure
  end
  return origin
end

-- Put lanes that waited for robots.txt back in their rotation, leaving any excess to an alarm.
function origins.wake_waiters(name)
  local waiters = call('SPOP', P .. 'waiters:' .. name, WAITERS_AT_ONCE)
  for _, lane in ipairs(waiters) do
    local budget = lanes.budget_of(lane)
    if budget then lanes.open(lane, budget, true) end
  end
  if #waiters == WAITERS_AT_ONCE then call('ZADD', P .. 'alarms', now, 'waiters ' .. name) end
end

function origins.end_robots_wait(name)
  origins.change(name).fetching = nil
  origins.wake_waiters(name)
end

on_commit(function()
  for name, origin in pairs(changed) do
    local key = P .. 'origin:' .. name
    local expiry = max(origin.valid or 0, origin.failed and origin.failed + SILENCE_MEMORY or 0)
    if origin.excuse then expiry = max(expiry, now + DOWN_TIME) end
    call('HSET', key, 'state', pack(origin))
    if origin.fetching then call('PERSIST', key) else call('PEXPIREAT', key, floor(expiry)) end
  end
end)

return origins

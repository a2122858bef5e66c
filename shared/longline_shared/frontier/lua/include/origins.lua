--@include lanes
-- What the cluster knows of an origin: its robots.txt, and whether it answers.

local origins, changed_origins = {}, {}
local SILENCE_MEMORY, DOWN_TIME, WAITERS_AT_ONCE = 180000, 60000, 50

local function load_origin(name)
  if not origins[name] then
    local stored = call('HGET', P .. 'origin:' .. name, 'state')
    local origin = stored and unpacked(stored) or {}
    if origin.failed and origin.failed < now - SILENCE_MEMORY then
      origin.since, origin.tries, origin.failed = nil, nil, nil
    end
    origins[name] = origin
  end
  return origins[name]
end

local function change_origin(name)
  changed_origins[name] = load_origin(name)
  return changed_origins[name]
end

-- While an origin is down, its requests fail without a fetch. Returns the reason and its detail.
local function down_notice(origin, obeying)
  if origin.down and origin.down > now and (obeying or origin.notice[1] == 'host_down') then
    return origin.notice
  end
end

local function note_answer(name)
  local origin = change_origin(name)
  origin.since, origin.tries, origin.failed = nil, nil, nil
end

-- Count a failure to reach the origin, and give it up if that has lasted for `patience`.
local function note_silence(name, patience, notice)
  local origin = change_origin(name)
  origin.since, origin.tries, origin.failed = origin.since or now, (origin.tries or 0) + 1, now
  if patience == 0 or (origin.tries >= 3 and now - origin.since >= patience) then
    origin.down, origin.notice = now + DOWN_TIME, notice
  end
  return origin
end

-- Put lanes that waited for robots.txt back in their rotation, leaving any excess to an alarm.
local function wake_waiters(name)
  local lanes = call('SPOP', P .. 'waiters:' .. name, WAITERS_AT_ONCE)
  for _, lane in ipairs(lanes) do
    local budget = call('HGET', site_key(lane), lane)
    if budget then open_lane(lane, budget, true) end
  end
  if #lanes == WAITERS_AT_ONCE then call('ZADD', P .. 'alarms', now, 'waiters ' .. name) end
end

local function end_robots_wait(name)
  change_origin(name).fetching = nil
  wake_waiters(name)
end

savers[#savers + 1] = function()
  for name, origin in pairs(changed_origins) do
    local key = P .. 'origin:' .. name
    local expiry = max(origin.valid or 0, origin.failed and origin.failed + SILENCE_MEMORY or 0)
    if origin.excuse then expiry = max(expiry, now + DOWN_TIME) end
    call('HSET', key, 'state', pack(origin))
    if origin.fetching then call('PERSIST', key) else call('PEXPIREAT', key, floor(expiry)) end
  end
end

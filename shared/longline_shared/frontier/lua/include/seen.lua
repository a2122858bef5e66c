-- The fingerprints that a run has seen, in buckets that stay in Redis's compact encoding.
-- A value is a time multiplied by `run.depths`, plus the smallest depth at which the request has been
-- found. The time is 0 while it waits, and else when it ended, counted from the run's opening. The
-- value is negative if it failed.

local buckets, entry, run_shards = require('buckets'), require('entry'), require('run_shards')
local seen = {}

local BUCKET_LOAD = 48
local index_of, format = buckets.index_of, string.format
local prefixes = memo(function(run) return P .. 'seen:' .. run.id .. ':' end)

local function bucket_of(run, fingerprint)
  return prefixes[run] .. format('%d', index_of(run, fingerprint))
end

local function split_bucket(run)
  local from, to = buckets.grow(run)
  local old, new = prefixes[run] .. from, prefixes[run] .. to
  local fields, kept, moved = call('HGETALL', old), {}, {}
  for i = 1, #fields, 2 do
    local side = index_of(run, fields[i]) == to and moved or kept
    local size = #side
    side[size + 1], side[size + 2] = fields[i], fields[i + 1]
  end
  call('DEL', old)
  if kept[1] then call('HSET', old, unpack(kept)) end
  if moved[1] then call('HSET', new, unpack(moved)) end
end

-- Returns whether the fingerprint is new. With HSETNX as the command, only then is it written.
local function remember(command, run, fingerprint, value)
  if call(command, bucket_of(run, fingerprint), fingerprint, value) == 0 then return false end
  run.seen = run.seen + 1
  if run.seen > run.buckets * BUCKET_LOAD then split_bucket(run) end
  return true
end

local function run_time(run, time)
  return time - run.opened + 1
end

function seen.has(run, fingerprint)
  return call('HEXISTS', bucket_of(run, fingerprint), fingerprint) == 1
end

local function value_of(run, time, depth, has_failed)
  return digits[(time * run.depths + min(depth, run.depths - 1)) * (has_failed and -1 or 1)]
end

-- Returns nothing for a new request, or else 'waiting', 'fetched' or 'failed', its depth if the
-- table can hold that, and its time.
function seen.read(run, fingerprint)
  local value = tonumber(call('HGET', bucket_of(run, fingerprint), fingerprint))
  if not value then return end
  local time, depth = floor(math.abs(value) / run.depths), math.abs(value) % run.depths
  return time == 0 and 'waiting' or value < 0 and 'failed' or 'fetched', depth < run.depths - 1 and depth or nil, time
end

-- The value for `add_if_new`.
function seen.waiting_value(run, depth)
  return value_of(run, 0, depth)
end

-- Note the request as waiting if the run has never seen it, and return whether that is so.
function seen.add_if_new(run, fingerprint, waiting_value)
  return remember('HSETNX', run, fingerprint, waiting_value)
end

function seen.note_waiting(run, fingerprint, depth)
  remember('HSET', run, fingerprint, value_of(run, 0, depth))
end

function seen.note_done(run, fingerprint, depth, has_failed)
  remember('HSET', run, fingerprint, value_of(run, run_time(run, now), depth, has_failed))
end

-- Note that an entry has been fetched, or has failed, if the duplicate filter knows of it.
function seen.note_ended(run, data, has_failed)
  if not (run_shards.accepts(run) and entry.is_whole(data) and entry.is_tracked(data)) then return end
  local fingerprint, depth = entry.fingerprint(data), entry.depth(data)
  if run.has_shortcuts then
    local _, known = seen.read(run, fingerprint)
    depth = min(depth, known or depth)
  end
  seen.note_done(run, fingerprint, depth, has_failed)
end

-- Returns whether `depth` is smaller than any at which the request has been found before.
function seen.lower_depth(run, fingerprint, depth)
  local state, known, time = seen.read(run, fingerprint)
  if depth >= (known or run.depths - 1) then return false end
  remember('HSET', run, fingerprint, value_of(run, time, depth, state == 'failed'))
  run.has_shortcuts = true
  return true
end

-- Whether a request is a duplicate for a seed that came at `seed_time`, and if so its known depth.
function seen.is_duplicate(run, fingerprint, seed_time, timeout)
  local state, depth, time = seen.read(run, fingerprint)
  local arrived = run_time(run, seed_time)
  if state == 'failed' then return time >= arrived, depth end
  return state == 'waiting' or (state and (timeout == 0 or time >= arrived - timeout)), depth
end

-- Forget what ended before `horizon`, in up to `count` more buckets. Returns how many it read.
-- `run.sweep` is the next bucket while a sweep is under way.
function seen.prune(run, horizon, count)
  -- One sweep for each half timeout that the horizon has moved.
  if not run.sweep and horizon > (run.horizon or run.opened) + run.keep / 2 then
    run.sweep, run.horizon = 0, horizon
  end
  local read = 0
  while run.sweep and read < count do
    local bucket, old = prefixes[run] .. run.sweep, {}
    local fields = call('HGETALL', bucket)
    for i = 1, #fields, 2 do
      local time = floor(math.abs(fields[i + 1]) / run.depths)
      if time > 0 and run.opened + time < run.horizon then old[#old + 1] = fields[i] end
    end
    if old[1] then run.seen = run.seen - call('HDEL', bucket, unpack(old)) end
    run.sweep, read = run.sweep + 1 < run.buckets and run.sweep + 1 or nil, read + 1
  end
  return read
end

-- Delete up to `count` buckets of a run that takes no more requests. Returns how many.
function seen.discard(run, count)
  count = min(floor(count), run.buckets)
  for _ = 1, count do
    run.buckets = run.buckets - 1
    call('DEL', prefixes[run] .. run.buckets)
  end
  return count
end

return seen

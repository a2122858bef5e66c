--@include runs
-- The fingerprints that a run has seen, in a table that grows one bucket at a time (linear
-- hashing), so that every bucket stays in Redis's compact encoding and no step is long.
-- A value is 0 while the request waits, else the time it was fetched, or minus the time it failed,
-- counted from the run's opening.

local BUCKET_LOAD = 48

local read_number, format = struct.unpack, string.format

local function bucket_of(run, fingerprint)
  local index = read_number('>I4', fingerprint) % (2 * run.span)
  if index >= run.buckets then index = index - run.span end
  return format('%sseen:%s:%d', P, run.id, index)
end

local function split_bucket(run)
  local prefix = P .. 'seen:' .. run.id .. ':'
  local old, new = prefix .. (run.buckets - run.span), prefix .. run.buckets
  local fields, kept, moved = call('HGETALL', old), {}, {}
  for i = 1, #fields, 2 do
    local side = read_number('>I4', fields[i]) % (2 * run.span) == run.buckets and moved or kept
    local size = #side
    side[size + 1], side[size + 2] = fields[i], fields[i + 1]
  end
  call('DEL', old)
  if kept[1] then call('HSET', old, unpack(kept)) end
  if moved[1] then call('HSET', new, unpack(moved)) end
  run.buckets = run.buckets + 1
  if run.buckets == 2 * run.span then run.span = run.buckets end
end

-- Returns whether the fingerprint is new. With HSETNX as the command, only then is it written.
local function remember(run, bucket, fingerprint, value, command)
  if call(command or 'HSET', bucket, fingerprint, value) == 0 then return false end
  run.seen = run.seen + 1
  if run.seen > run.buckets * BUCKET_LOAD then split_bucket(run) end
  return true
end

local function run_time(run, time)
  return time - run.opened + 1
end

-- Record that an entry has been fetched (sign 1) or has failed (-1).
local function note_seen(run, entry, sign)
  if accepts(run) and #entry >= HEADER_SIZE + 10 and entry:byte(1) % 2 == TRACKED then
    local fingerprint = entry:sub(HEADER_SIZE + 1, HEADER_SIZE + 10)
    remember(run, bucket_of(run, fingerprint), fingerprint, format('%d', sign * run_time(run, now)))
  end
end

-- Whether a request is a duplicate for a seed that came at `seed_time`.
local function is_duplicate(run, stored, seed_time, timeout)
  if not stored then return false end
  local value, arrived = tonumber(stored), run_time(run, seed_time)
  if value < 0 then return -value >= arrived end
  return value == 0 or timeout == 0 or value >= arrived - timeout
end

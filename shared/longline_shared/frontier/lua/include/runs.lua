-- This shard's copy of a run, with its counters, and what the run's waiting entries refer to.

local runs, holds, pending = {}, {}, 0

local function load_run(id)
  if runs[id] == nil then runs[id] = read_record(P .. 'run:' .. id) end
  return runs[id]
end

-- An absent copy counts as closed, so that nothing outlives a stop.
local function accepts(run)
  return run and run.state ~= 'closed' and not run.full
end

local function count_admitted(run, count)
  run.admitted = run.admitted + count
  pending = pending + count
end

local function count_ended(run, count)
  run.ended = run.ended + count
  pending = pending - count
  if run.ended >= run.admitted or run.capping then run.review = true end
end

local function count_purged(run, count)
  run.purged = run.purged + count
  count_ended(run, count)
end

local function count_queued(run, domain, count)
  run.queued = run.queued + count
  local key = P .. 'domains:' .. run.id
  if tonumber(call('ZINCRBY', key, count, domain)) <= 0 then call('ZREM', key, domain) end
end

-- Entries hold on to their options and to the second in which their seed arrived.
-- The layout of an entry is in ../../entries.py.
local HEADER_SIZE, TRACKED = 22, 1

local function hold(run, entry, count)
  if #entry < HEADER_SIZE then return end
  holds[run.id] = holds[run.id] or {}
  local held, references = holds[run.id], entry:sub(3, 18)
  held[references] = (held[references] or 0) + count
end

-- The id of the options that a seed's descendants add their lineage to, if `stored` is such a set.
local function base_of(stored)
  return stored and stored:sub(1, 1) == '>' and stored:sub(2, 9)
end

local function hold_options(id, options, count)
  local total = call('HINCRBY', P .. 'holds:' .. id, options, count)
  if total > 0 and total ~= count then return end
  local stored = call('HGET', P .. 'options:' .. id, options)
  if base_of(stored) then hold_options(id, base_of(stored), total > 0 and 1 or -1) end
  if total <= 0 then
    call('HDEL', P .. 'holds:' .. id, options)
    call('HDEL', P .. 'options:' .. id, options)
  end
end

local function save_holds(id, held)
  local key = P .. 'holds:' .. id
  for references, count in pairs(held) do
    local options, seed_time = struct.unpack('>c8d', references)
    hold_options(id, options, count)
    local second = floor(seed_time / 1000) .. 's'
    local total = call('HINCRBY', key, second, count)
    if total <= 0 then
      call('HDEL', key, second)
      call('ZREM', P .. 'ages:' .. id, second)
    elseif total == count then
      call('ZADD', P .. 'ages:' .. id, floor(seed_time / 1000) * 1000, second)
    end
  end
end

savers[#savers + 1] = function()
  for id, run in pairs(runs) do
    if run then
      if holds[id] and accepts(run) then save_holds(id, holds[id]) end
      if run.review then ping(id) end
      run.review = nil
      call('SET', P .. 'run:' .. id, pack(run))
    end
  end
  if pending ~= 0 then call('HINCRBY', P .. 'state', 'pending', pending) end
end

-- How full Redis is, and making room in it. What is kept for `retry` goes first, then the cache.
--
-- `args.room` has high_water (bytes, or 0 for a share of Redis's memory) and shards. Where
-- Redis keeps INFO from scripts, `args.memory` has its figures from just before the call.

local archive, cache, seen = require('archive'), require('cache'), require('seen')
local run_shards, shelves = require('run_shards'), require('shelves')
local room = {}

local SHORT_FROM, CACHE_SHARE, RESULTS_SHARE = 0.9, 0.1, 0.1
local RECORD_SIZE, BUCKET_SIZE, SHELVED_SIZE, MOST_STEPS = 950, 1000, 250, 500

-- Returns the bytes in use, and the high-water mark.
local function measure()
  local info, mark = not args.memory and call('INFO', 'memory'), args.room.high_water
  local function figure(name)
    return tonumber(info and info:match('\n' .. name .. ':(%d+)') or args.memory[name])
  end
  if mark == 0 then mark = figure('maxmemory') * 0.7 end
  if mark == 0 then mark = figure('total_system_memory') * 0.4 end
  return figure('used_memory'), mark
end

-- Forget the oldest archived runs. Only the home shard has any. Returns about how much that freed.
function room.shrink_archive(bytes)
  local freed, steps = 0, MOST_STEPS
  while freed < bytes and steps > 0 do
    local record = archive.oldest('+inf')
    if not record then break end
    local run = record.retriable and run_shards.load(record.id)
    if run then
      freed = freed + SHELVED_SIZE * (shelves.state(run, 'retry') or {size = 0}).size
      shelves.drop(run, 'retry')
      run.state = 'closed'
      local buckets = seen.discard(run, steps)
      freed, steps = freed + buckets * BUCKET_SIZE, steps - buckets
    end
    archive.forget(record)
    freed = freed + require('results').size(record.id)
    require('results').forget(record.id)
    freed, steps = freed + RECORD_SIZE, steps - 5
  end
  return freed
end

-- A live run's shelf may go too, once it holds more than the queue does.
local function drop_largest_shelf()
  local id, size = unpack(call('ZRANGE', P .. 'retry_shelves', '-1', '-1', 'WITHSCORES'))
  if not id or tonumber(size) <= tonumber(call('HGET', P .. 'state', 'pending') or 0) then return 0 end
  shelves.drop(run_shards.load(id), 'retry')
  return size * SHELVED_SIZE
end

-- Make some room if Redis is short of it. Returns how full it then is, as a share of the high-water
-- mark, and the bytes that it is still short. The cache's last part, without which every page would
-- need its robots.txt again, does not count.
function room.make()
  local used, mark = measure()
  if used <= mark * SHORT_FROM then return used / mark, 0 end
  local cached = cache.size()
  local kept = min(cached, mark * CACHE_SHARE / args.room.shards)
  local short = used - kept - mark * SHORT_FROM
  if short > 0 then
    call('HSET', P .. 'state', 'short_at', now)
    short = short - room.shrink_archive(short)
  end
  if short > 0 and not archive.oldest('+inf') then
    cache.trim(min(short, cached - kept))
    if short > cached - kept then
      drop_largest_shelf()
      require('results').give_way(mark * RESULTS_SHARE / args.room.shards)
    end
  end
  used = measure() - kept
  return used / mark, max(used - mark * SHORT_FROM, 0)
end

return room

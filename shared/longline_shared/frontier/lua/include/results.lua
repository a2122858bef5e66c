-- Where each run's results are in Kafka. A place is listed by the script that counts its record, so
-- a record that was published twice is listed once.
--
-- The list `results:RUN:STREAM` starts with how many places have been dropped from its front. A run
-- shard has `listed_STREAM` (how many it has had) and `list_mark` (a time, and those counts then).

local results = {}

local STREAMS, SIZES = {'crawled', 'failed'}, P .. 'result_sizes'
local PUSHED_AT_ONCE, DROPPED_AT_ONCE, LARGE, PLACE_SIZE = 1000, 1000000, 10000, 9
local READERS_TIME, SHORT_TIME = 3600000, 60000
local added = {}

local function key_of(id, stream)
  return P .. 'results:' .. id .. ':' .. stream
end

function results.add(run, stream, place)
  local field, key = 'listed_' .. stream, key_of(run.id, stream)
  local new = added[key] or {not run[field] and '0' or nil}
  added[key], new[#new + 1], run[field] = new, place, (run[field] or 0) + 1
end

-- Returns how many have been dropped, and how many there have been.
function results.span(id, stream)
  local dropped = tonumber(call('LINDEX', key_of(id, stream), '0'))
  if not dropped then return 0, 0 end
  return dropped, dropped + call('LLEN', key_of(id, stream)) - 1
end

-- Those from number `start` up to `stop`, counted from 0, of which none has been dropped.
function results.read(id, stream, dropped, start, stop)
  if start >= stop then return {} end
  return call('LRANGE', key_of(id, stream), start - dropped + 1, stop - dropped)
end

-- Returns whether all before `stop` are gone now.
local function drop(id, stream, stop)
  local dropped = results.span(id, stream)
  local count = min(stop - dropped, DROPPED_AT_ONCE)
  if count > 0 then
    call('LTRIM', key_of(id, stream), count, -1)
    call('LSET', key_of(id, stream), 0, digits[dropped + count])
  end
  return count < DROPPED_AT_ONCE
end

-- A run that goes on keeps each place for between one and two `retention`s.
function results.tend(run, retention)
  local crawled, failed = run.listed_crawled or 0, run.listed_failed or 0
  if crawled + failed == 0 then return end
  local mark = run.list_mark
  local is_due = not mark or (
    mark.time < now - max(retention, READERS_TIME)
    and drop(run.id, 'crawled', mark.crawled) and drop(run.id, 'failed', mark.failed)
  )
  if is_due then run.list_mark = {time = now, crawled = crawled, failed = failed} end
  if crawled + failed >= LARGE then call('ZADD', SIZES, results.size(run.id), run.id) end
end

local function expire(id, lifetime)
  for _, stream in ipairs(STREAMS) do
    if lifetime == 0 then call('UNLINK', key_of(id, stream)) else call('PEXPIRE', key_of(id, stream), digits[floor(lifetime)]) end
  end
  call('ZREM', SIZES, id)
end

-- For a run that has gone to the archive.
function results.keep(id, retention)
  expire(id, max(retention, READERS_TIME))
end

function results.size(id)
  return PLACE_SIZE * (call('LLEN', key_of(id, 'crawled')) + call('LLEN', key_of(id, 'failed')))
end

-- For a run that is no longer known. Those who are reading it may go on, unless Redis is short.
function results.forget(id)
  local is_short = tonumber(call('HGET', P .. 'state', 'short_at') or 0) > now - SHORT_TIME
  expire(id, is_short and 0 or READERS_TIME)
end

-- Drop the older places of the live run that has most, if they take over `allowed` bytes.
function results.give_way(allowed)
  local id, size = unpack(call('ZRANGE', SIZES, '-1', '-1', 'WITHSCORES'))
  if not id or tonumber(size) <= allowed then return end
  for _, stream in ipairs(STREAMS) do
    local dropped, total = results.span(id, stream)
    drop(id, stream, floor((dropped + total) / 2))
  end
  call('ZREM', SIZES, id) -- Until its next review.
end

on_commit(function()
  for key, new in pairs(added) do
    for first = 1, #new, PUSHED_AT_ONCE do
      call('RPUSH', key, unpack(new, first, min(first + PUSHED_AT_ONCE - 1, #new)))
    end
  end
end)

return results

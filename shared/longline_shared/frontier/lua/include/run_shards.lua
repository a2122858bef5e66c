-- This shard's copy of each run, with its counters.

local run_shards = {}

local DEPTHS = 256 -- How many depths the duplicate filter tells apart.
local loaded, pending = {}, 0

function run_shards.load(id)
  if loaded[id] == nil then loaded[id] = read_record(P .. 'run:' .. id) end
  return loaded[id]
end

function run_shards.create(id, opened)
  loaded[id] = {
    id = id, opened = opened, version = 0, keep = 0, progress = 0, review = true,
    admitted = 0, ended = 0, queued = 0, pages = 0, items = 0, failed = 0, skipped = 0,
    duplicates = 0, purged = 0, swept = 0, spilled = 0, spilled_to = 0,
    granted = 0, returned = 0, used = 0, seen = 0, buckets = 1, span = 1, depths = DEPTHS,
  }
  return loaded[id]
end

function run_shards.delete(run)
  pending = pending - (run.admitted - run.ended)
  call('DEL', P .. 'run:' .. run.id)
  loaded[run.id] = false
end

-- Whether the run takes requests. An absent one counts as closed, so that nothing outlives a stop.
function run_shards.accepts(run)
  return run and run.state ~= 'closed' and not run.full
end

function run_shards.count_admitted(run, count)
  run.admitted = run.admitted + count
  pending = pending + count
end

function run_shards.count_ended(run, count)
  run.ended = run.ended + count
  pending = pending - count
  if run.ended >= run.admitted or run.capping then run.review = true end
end

function run_shards.count_purged(run, count)
  run.purged = run.purged + count
  run_shards.count_ended(run, count)
end

function run_shards.count_queued(run, domain, count)
  run.queued = run.queued + count
  local key = P .. 'domains:' .. run.id
  if tonumber(call('ZINCRBY', key, digits[count], domain)) <= 0 then call('ZREM', key, domain) end
end

on_commit(function()
  for id, run in pairs(loaded) do
    if run then
      if run.review then request_review(id) end
      run.review = nil
      call('SET', P .. 'run:' .. id, pack(run))
    end
  end
  if pending ~= 0 then call('HINCRBY', P .. 'state', 'pending', pending) end
end)

return run_shards

-- Home shard. The runs that have ended, kept apart so that they slow nothing that reads live ones.
-- An archived run's record has its `summary`. If it is `retriable`, its run shards stay too.
-- A crawl keeps only its latest run, and those of its series.

local run_records = require('run_records')
local archive = {}

local BY_NAME, BY_TIME, SUPERSEDED = P .. 'archive', P .. 'archived', P .. 'superseded'

function archive.find(name)
  local member = call('ZRANGEBYLEX', BY_NAME, '[' .. name, '(' .. name .. '~', 'LIMIT', 0, 1)[1]
  return member and run_records.load(member:sub(#name + 1))
end

local function unlist(run)
  call('ZREM', BY_NAME, run.name .. run.id)
  call('ZREM', BY_TIME, run.id)
  call('ZREM', SUPERSEDED, run.id)
end

local function end_of(run)
  return max(run.finished_at or 0, run.changed)
end

function archive.add(run, summary, is_retriable)
  local is_latest = call('ZREM', P .. 'index', run.name .. run.id) == 1
  if not (is_latest or run.number) then return run_records.forget(run) end
  run.summary, run.retriable = summary, is_retriable
  run.state, run.reason = 'closed', run.state == 'closed' and run.reason or 'done'
  if not is_latest then return archive.supersede(run) end
  call('ZADD', BY_NAME, 0, run.name .. run.id)
  call('ZADD', BY_TIME, end_of(run), run.id)
end

-- A later run has taken the place of this archived one.
function archive.supersede(run)
  if not run.number then return archive.forget(run) end
  unlist(run)
  run.retriable = nil
  call('ZADD', SUPERSEDED, end_of(run), run.id)
  request_review(run.id)
end

function archive.reopen(run)
  unlist(run)
  run.summary, run.retriable, run.state, run.reason, run.changed = nil, nil, 'open', nil, now
  run_records.add(run)
end

-- The Redis monitor removes any run shards that this leaves, and lets its results go.
function archive.forget(run)
  unlist(run)
  run_records.forget(run)
  request_review(run.id)
end

-- The oldest that ended before `time`, and one that has a successor rather than one that has none.
function archive.oldest(time)
  local id = call('ZRANGEBYSCORE', SUPERSEDED, '-inf', time, 'LIMIT', 0, 1)[1]
    or call('ZRANGEBYSCORE', BY_TIME, '-inf', time, 'LIMIT', 0, 1)[1]
  return id and run_records.load(id)
end

return archive

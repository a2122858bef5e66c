-- Home shard. The runs that have ended, kept apart so that they slow nothing that reads live ones.
-- An archived run's record has its `summary`. If it is `retriable`, its run shards stay too.

local run_records = require('run_records')
local archive = {}

local BY_NAME, BY_TIME = P .. 'archive', P .. 'archived'

function archive.find(name)
  local member = call('ZRANGEBYLEX', BY_NAME, '[' .. name, '(' .. name .. '~', 'LIMIT', 0, 1)[1]
  return member and run_records.load(member:sub(#name + 1))
end

local function unlist(run)
  call('ZREM', BY_NAME, run.name .. run.id)
  call('ZREM', BY_TIME, run.id)
end

-- A run whose place a later one has taken is forgotten instead.
function archive.add(run, summary, is_retriable)
  if call('ZREM', P .. 'index', run.name .. run.id) == 0 then return run_records.forget(run) end
  run.summary, run.retriable = summary, is_retriable
  run.state, run.reason = 'closed', run.state == 'closed' and run.reason or 'done'
  call('ZADD', BY_NAME, 0, run.name .. run.id)
  call('ZADD', BY_TIME, max(run.finished_at or 0, run.changed), run.id)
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

-- The oldest, if it ended before `time`.
function archive.oldest(time)
  local id = call('ZRANGEBYSCORE', BY_TIME, '-inf', time, 'LIMIT', 0, 1)[1]
  return id and run_records.load(id)
end

return archive

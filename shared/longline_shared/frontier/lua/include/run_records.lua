-- The home shard's record of each run, and the jobs for the Redis monitor.

local run_records = {}

local loaded = {}

function run_records.load(id)
  if loaded[id] == nil then loaded[id] = read_record(P .. 'crawl:' .. id) end
  return loaded[id]
end

-- For reading alone, which spares writing it back.
function run_records.peek(id)
  if loaded[id] == nil then return read_record(P .. 'crawl:' .. id) end
  return loaded[id]
end

-- A crawl's latest run, unless that is in the archive. `name` is how the index starts its member.
function run_records.latest(name)
  local member = call('ZRANGEBYLEX', P .. 'index', '[' .. name, '(' .. name .. '~', 'LIMIT', 0, 1)[1]
  return member and run_records.load(member:sub(#name + 1))
end

-- Whether it has had a `finished` since it was last given something to do.
function run_records.has_finished(run)
  if run.finished_fed then return run.finished_fed == run.fed end
  return (run.finished_at or 0) > run.fed_at
end

function run_records.add(run)
  loaded[run.id] = run
  call('ZADD', P .. 'index', 0, run.name .. run.id)
  request_review(run.id)
end

function run_records.forget(run)
  call('ZREM', P .. 'index', run.name .. run.id)
  local id = run.id
  call('DEL', P .. 'crawl:' .. id, P .. 'job:' .. id, P .. 'command:' .. id, P .. 'webhooks:' .. id)
  if run.number then require('series').remove_run(run) end
  loaded[run.id] = false
end

function run_records.add_job(job)
  call('XADD', P .. 'jobs', '*', 'job', pack(job))
end

-- Stop, expiry and reset all end a run here. Returns whether its state has changed.
function run_records.set_state(run, state, reason)
  if run.state == 'closed' or run.state == state then return false end
  run.state, run.reason, run.changed = state, reason, now
  run.version = run.version + 1
  request_review(run.id)
  return true
end

function run_records.set_patience(run, patience)
  if patience and patience ~= run.patience then run.patience, run.version = patience, run.version + 1 end
end

function run_records.expire(run)
  if run_records.set_state(run, 'closed', 'expired') then
    run_records.add_job({kind = 'expired', appid = run.appid, runs = {run.id}})
  end
end

on_commit(function()
  for id, run in pairs(loaded) do
    if run then call('SET', P .. 'crawl:' .. id, pack(run)) end
  end
end)

return run_records

-- Home shard. What a tracked or scheduled crawl keeps from run to run. See Series in ../../series.py.
--
-- Besides what Python reads, `memory` has its `id`, the last run's `rules`, `epoch` (the run that began
-- it), `others` (how many of its URLs give no page) and `floor` (how many those were in that run).

local series = {}

local loaded, changed = {}, {}
local FEW = 1000

function series.load(name)
  if loaded[name] == nil then loaded[name] = read_record(P .. 'series:' .. name) end
  return loaded[name]
end

-- The same, to be written back. It is made if there is none.
function series.change(name)
  if not series.load(name) then
    loaded[name] = {name = name, latest = 0}
    call('ZADD', P .. 'series', 0, name)
  end
  changed[name] = true
  return loaded[name]
end

function series.number(run)
  local own = series.change(run.name)
  own.latest = own.latest + 1
  run.number, run.version = own.latest, run.version + 1
  call('ZADD', P .. 'history:' .. run.name, run.number, run.id)
end

-- Give a new run its crawl's memory. URLs that give no page stay in it, since a page that answers
-- 304 may still link to them. Once they have piled up, a new epoch drops them, and has every page
-- read again for those that it does link to.
function series.track(run, rules)
  local own = series.change(run.name)
  own.memory = own.memory or {id = run.id, since = run.number, epoch = 0, rules = rules}
  local memory = own.memory
  if memory.floor and memory.others > memory.floor + max(FEW, memory.pages / 4) then
    memory.epoch, memory.floor = run.number, nil
  end
  run.memory, run.epoch, run.tracked_since, run.differs = memory.id, memory.epoch, memory.since, {}
  for name, value in pairs(rules) do
    if memory.rules[name] ~= value then table.insert(run.differs, name) end
  end
  memory.rules = rules
  if own.finished_number == run.number - 1 then
    local before = cjson.decode(own.finished)
    run.items_before, run.started_before = before.items, before.started_at
  end
end

function series.forget_memory(name)
  local own = series.change(name)
  if own.memory then call('SADD', P .. 'forgotten', own.memory.id) end
  own.memory = nil
end

-- `known` is that of a RunDecision in ../../reviews.py.
function series.note_finished(run, event, known)
  local own = series.change(run.name)
  if run.number < (own.finished_number or 0) then return end
  own.finished, own.finished_number = event, run.number
  local memory = own.memory
  if memory and memory.id == run.memory then
    memory.pages, memory.others = known.pages, known.urls - known.pages
    memory.floor = memory.floor or memory.others
  end
end

function series.remove_run(run)
  call('ZREM', P .. 'history:' .. run.name, run.id)
  series.change(run.name)
end

on_commit(function()
  for name in pairs(changed) do
    local own = loaded[name]
    if own.memory or own.schedule or call('EXISTS', P .. 'history:' .. name) == 1 then
      call('SET', P .. 'series:' .. name, pack(own))
    else
      call('DEL', P .. 'series:' .. name)
      call('ZREM', P .. 'series', name)
    end
  end
end)

return series

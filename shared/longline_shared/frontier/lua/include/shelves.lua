-- Requests that a run keeps outside its queue, in case they are wanted again: those that `retry`
-- would queue, pages that have been found by a shorter path, and a tracked run's recalls and moves.
-- A shelf has its own copy of their options, so it can be dropped at any time. `run.shelves` has each
-- one's size and oldest seed.

local names, entry = require('names'), require('entry')
local run_shards, references = require('run_shards'), require('references')
local shelves = {}

local SCANNED_AT_ONCE = 50

local function keys_of(run, shelf)
  local key = P .. 'shelf:' .. run.id .. ':' .. shelf
  return key, key .. ':options'
end

local function copy_options(id, read, to)
  local text = call('HEXISTS', to, id) == 0 and read(id)
  if not text then return end
  call('HSET', to, id, text)
  local base = entry.base_options_id(text)
  if base then copy_options(base, read, to) end
end

function shelves.state(run, shelf)
  return run.shelves and run.shelves[shelf]
end

function shelves.drop(run, shelf)
  if not shelves.state(run, shelf) then return end
  call('UNLINK', keys_of(run, shelf))
  if shelf == 'retry' then call('ZREM', P .. 'retry_shelves', run.id) end
  run.shelves[shelf] = nil
  if not next(run.shelves) then run.shelves = nil end
end

local function resize(run, shelf, change)
  local state = shelves.state(run, shelf)
  state.size = state.size + change
  if shelf == 'retry' then call('ZADD', P .. 'retry_shelves', state.size, run.id) end
  if state.size == 0 then shelves.drop(run, shelf) end
end

-- `read_options(id)` gives the text of a set of options. An entry that `has_links` keeps the run
-- from forgetting what it has seen since that entry's seed. Returns whether the field is new.
function shelves.put(run, shelf, field, lane, data, read_options, has_links)
  local key, options = keys_of(run, shelf)
  run.shelves = run.shelves or {}
  run.shelves[shelf] = run.shelves[shelf] or {size = 0, started = now}
  local state = run.shelves[shelf]
  if has_links then state.oldest = min(state.oldest or math.huge, entry.seed_time(data)) end
  copy_options(entry.options_id(data), read_options, options)
  local added = call('HSET', key, field, pack({lane = lane, data = data, time = now}))
  resize(run, shelf, added)
  return added == 1
end

function shelves.get(run, shelf, field)
  local stored = shelves.state(run, shelf) and call('HGET', (keys_of(run, shelf)), field)
  return stored and unpacked(stored)
end

function shelves.remove(run, shelf, field)
  local is_there = shelves.state(run, shelf) and call('HDEL', (keys_of(run, shelf)), field) == 1
  if is_there then resize(run, shelf, -1) end
  return is_there
end

function shelves.enqueue(run, shelf, lane, data)
  local _, options = keys_of(run, shelf)
  local _, _, domain = names.parse_lane(lane)
  copy_options(entry.options_id(data), function(id) return call('HGET', options, id) end, P .. 'options:' .. run.id)
  run_shards.count_admitted(run, 1)
  run_shards.count_queued(run, domain, 1)
  references.add(run, data, 1)
  require('lanes').push(lane, {data})
end

-- Go on with a pass over the shelf, which is under way while its state has `scan`. Each of its
-- {lane, data, time} is removed if `take` returns true for it. Returns how many it looked at.
function shelves.scan(run, shelf, take)
  local state = shelves.state(run, shelf)
  local scan, found = unpack(call('HSCAN', (keys_of(run, shelf)), state.scan, 'COUNT', SCANNED_AT_ONCE))
  state.scan = scan ~= '0' and scan or nil
  for i = 1, #found, 2 do
    if take(unpacked(found[i + 1])) then shelves.remove(run, shelf, found[i]) end
  end
  return #found / 2
end

-- The arrival of the oldest seed whose links a shelved request may still find.
function shelves.oldest(run)
  local oldest = math.huge
  for _, state in pairs(run.shelves or {}) do oldest = min(oldest, state.oldest or oldest) end
  return oldest
end

return shelves

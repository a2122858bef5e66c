-- The requests that ended in a way that may pass, and queueing them again.
--
-- `run.retryable` counts them. That includes any whose shelf has been dropped to make room.

local entry, seen, shelves = require('entry'), require('seen'), require('shelves')
local retries = {}

local SHELF = 'retry'

local function options_reader(run)
  return function(id) return call('HGET', P .. 'options:' .. run.id, id) end
end

-- Two commands may give one URL different options, and each is owed its page.
local function field_of(run, data)
  local id = entry.options_id(data)
  return entry.fingerprint(data) .. (entry.base_options_id(options_reader(run)(id)) or id)
end

-- `again` is the request as it is to be queued: {payload, has_links, is_detour}.
function retries.add(run, lane, data, again)
  if again.is_detour then data = entry.untracked(data) end
  local request = entry.as_request(data, again.payload)
  local field = entry.is_tracked(data) and field_of(run, data) or entry.request_key(request)
  if shelves.put(run, SHELF, field, lane, request, options_reader(run), again.has_links) then
    run.retryable = (run.retryable or 0) + 1
  end
end

-- A later command has fetched the URL.
function retries.forget(run, data)
  if shelves.state(run, SHELF) and entry.is_tracked(data) and shelves.remove(run, SHELF, field_of(run, data)) then
    run.retryable = run.retryable - 1
  end
end

-- Begin to queue all that is on the shelf now. What fails from now on waits for the next `retry`.
function retries.begin(run)
  local state = shelves.state(run, SHELF)
  run.retried_at, run.retried = now, state and state.size or 0
  run.forgotten = (run.retryable or 0) - run.retried
  if state then state.scan = '0' end
end

function retries.is_under_way(run)
  return (shelves.state(run, SHELF) or {}).scan ~= nil
end

-- Queue some more of them. Returns how many it looked at.
function retries.go_on(run)
  return shelves.scan(run, SHELF, function(shelved)
    if shelved.time > run.retried_at then return false end
    local data = shelved.data
    run.retryable = run.retryable - 1
    if entry.is_tracked(data) then
      local state, depth = seen.read(run, entry.fingerprint(data))
      if state == 'fetched' then return true end
      data = entry.with_depth(data, min(entry.depth(data), depth or math.huge))
      seen.note_waiting(run, entry.fingerprint(data), entry.depth(data))
    end
    shelves.enqueue(run, SHELF, shelved.lane, data)
    return true
  end)
end

return retries

-- Pages that a crawl with a depth limit has found again by a shorter path.
--
-- If such a page is still queued, it is leased at the smaller depth. If not, it is fetched once more
-- for its links alone: a revisit. That waits until the crawl has nothing else to do, and is left out
-- if the limit has cut no path short.

local entry, seen, shelves = require('entry'), require('seen'), require('shelves')
local shortcuts = {}

local SHELF, LONGEST_WAIT = 'revisit', 300000

function shortcuts.shelve(run, lane, data, read_options)
  shelves.put(run, SHELF, entry.fingerprint(data), lane, entry.as_revisit(data), read_options, true)
end

-- `data` is the entry of a duplicate.
function shortcuts.note(run, lane, data, read_options)
  if seen.lower_depth(run, entry.fingerprint(data), entry.depth(data)) then
    shortcuts.shelve(run, lane, data, read_options)
  end
end

-- Give entries that are about to be leased the smallest depth at which they have been found.
function shortcuts.apply(run, entries)
  for i = 1, shelves.state(run, SHELF) and #entries or 0 do
    local data = entries[i]
    local shelved = entry.is_whole(data) and entry.is_tracked(data) and shelves.get(run, SHELF, entry.fingerprint(data))
    if shelved then
      entries[i] = entry.with_depth(data, min(entry.depth(data), entry.depth(shelved.data)))
      shelves.remove(run, SHELF, entry.fingerprint(data))
    end
  end
  return entries
end

-- Begin a pass if there is a reason to. `when` is 'now' for a run with nothing else to do, and
-- 'overdue' for one that goes on, and may for ever.
function shortcuts.begin(run, when)
  local state = shelves.state(run, SHELF)
  if state and not state.scan and (when == 'now' or state.started < now - LONGEST_WAIT) then
    state.scan, state.started, state.takes_all = '0', now, when == 'now'
  end
end

function shortcuts.is_under_way(run)
  return (shelves.state(run, SHELF) or {}).scan ~= nil
end

-- Queue some more revisits, but none from before the run last finished, when none was needed.
-- Returns how many it looked at.
function shortcuts.go_on(run, finished_at)
  local takes_all = shelves.state(run, SHELF).takes_all
  return shelves.scan(run, SHELF, function(shelved)
    local state = seen.read(run, entry.fingerprint(shelved.data))
    if shelved.time <= finished_at or state == 'failed' then return true end
    if state == 'waiting' and not takes_all then return false end
    shelves.enqueue(run, SHELF, shelved.lane, shelved.data)
    return true
  end)
end

return shortcuts

-- Moving a tracked crawl's memory on, and counting its changes, as a lease is acknowledged.

local entry, memory = require('entry'), require('memory')
local run_shards, shelves = require('run_shards'), require('shelves')
local findings = {}

local function is_published(finding)
  return finding.change and finding.change ~= 'same'
end

-- A page that two requests lead to is counted once. If the other is publishing it, that one counts.
local function counts(run, record, finding)
  return is_published(finding) or finding.change and not (record.pending or record.checked == run.number)
end

local function move_on(run, record, finding)
  -- What was not published must not take the place of what another lease has published since.
  if is_published(finding) or record.hash == finding.was then
    record.hash, record.terms = finding.hash or record.hash, finding.terms or record.terms
    if finding.read_depth then
      -- A revisit is of the page as it is known, so what was read from nearer still holds.
      record.read_depth, record.read = min(finding.read_depth, finding.change and math.huge or record.read_depth), run.number
    end
  end
  if is_published(finding) then record.pending = false end
  -- To a later request of the same run, a door has nothing new to give.
  if finding.door == '' and max(record.checked, record.asked) < run.number then record.door = false end
  if finding.door and finding.door ~= '' then record.door = finding.door end
  if finding.change then record.checked, record.has_moved = run.number, false else record.asked = run.number end
  if finding.has_moved ~= nil then record.has_moved = finding.has_moved end
end

local function shelve_what_follows(run, lane, data, record, finding)
  local function read_options(id) return call('HGET', P .. 'options:' .. run.id, id) end
  local depth = max(record.depth, 1) -- Only a seed has none, and only while it is one.
  if finding.has_moved then
    shelves.put(run, 'move', record.fingerprint, lane, entry.untracked(data), read_options, true)
  elseif finding.change and record.hash ~= '' and record.read_depth > depth then
    -- It may have links within the limit from its smaller depth.
    require('shortcuts').shelve(run, lane, entry.with_depth(data, depth), read_options)
  end
end

-- `finding` is a CheckResult of ../../leases.py.
function findings.note(run, lane, data, finding)
  local record, save = memory.open(run, data)
  if finding.change and (not record or counts(run, record, finding)) then
    run[finding.change] = (run[finding.change] or 0) + 1
  end
  if not record or record.queued > run.number then return end -- A later run has taken the URL over.
  move_on(run, record, finding)
  save()
  if finding.landing then memory.land(run, unpack(finding.landing)) end
  if run_shards.accepts(run) then shelve_what_follows(run, lane, data, record, finding) end
end

-- Ask again for some of the pages that have gone missing, or redirected for good
-- without being led back to, as by a redirect that only sets a cookie. Returns how many it looked at.
function findings.confirm_moves(run)
  local state = shelves.state(run, 'move')
  state.scan = state.scan or '0'
  return shelves.scan(run, 'move', function(shelved)
    local record = memory.open(run, shelved.data)
    if record and record.has_moved then shelves.enqueue(run, 'move', shelved.lane, shelved.data) end
    return true
  end)
end

return findings

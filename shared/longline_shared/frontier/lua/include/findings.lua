-- Moving a tracked crawl's memory on, and counting its changes, as a lease is acknowledged.

local entry, memory, run_shards = require('entry'), require('memory'), require('run_shards')
local findings = {}

-- A 304 says nothing of the links that the page would have had from its smaller depth.
local function revisit_if_nearer(run, lane, data, record)
  local depth = max(record.depth, 1) -- Only a seed has none, and only while it is one.
  if record.hash == '' or record.read_depth <= depth or not run_shards.accepts(run) then return end
  local function read_options(id) return call('HGET', P .. 'options:' .. run.id, id) end
  require('shortcuts').shelve(run, lane, entry.with_depth(data, depth), read_options)
end

-- `finding` is a CheckResult of ../../leases.py. Returns whether another lease of the run has found the
-- same, as when a redirect leads to a page that a link does too. That is counted once.
function findings.note(run, lane, data, finding)
  local record, save = memory.open(run, data)
  local change, is_repeat = finding.change, false
  if record then
    local is_published = change and change ~= 'same'
    is_repeat = record.checked == run.number and (not is_published or record.hash == finding.hash)
    -- What was not published must not take the place of what another lease has published since.
    if is_published or record.hash == finding.was then
      record.hash, record.terms = finding.hash or record.hash, finding.terms or record.terms
      record.read_depth = finding.read_depth or record.read_depth
    end
    if is_published then record.is_pending = false end
    if change then record.checked = run.number end
    save()
    if change then revisit_if_nearer(run, lane, data, record) end
  end
  if change and not is_repeat then run[change] = (run[change] or 0) + 1 end
  return is_repeat
end

return findings

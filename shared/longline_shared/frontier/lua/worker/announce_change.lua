-- A worker is about to publish a change of a tracked URL. Mark it as pending until the lease is
-- acknowledged. If that never happens, whatever is found next is published, even if the page is by
-- then as it was before.
--
-- args: worker; token; was (the hash that the worker has compared the page with); is_missing (it has
--   answered 404 or 410, or redirected for good)
-- result: an Announcement of ../../leases.py

local entry, names = require('entry'), require('names')
local memory, run_shards = require('memory'), require('run_shards')

local function is_held(pending)
  return call('HEXISTS', P .. 'leases:' .. pending:sub(#args.token + 1), pending:sub(1, #args.token)) == 1
end

local stored, own = call('HGET', P .. 'leases:' .. args.worker, args.token), args.token .. args.worker
if not stored then return commit({'lost'}) end
local lease, data = unpacked(stored)
local run, url = run_shards.load(names.run_of(lease.lane)), entry.url(data, select(4, names.parse_lane(lease.lane)))
local record, save
if run then record, save = memory.open(run, data) end
if not record then return commit(run_shards.accepts(run) and {'publish', url} or {'lost'}) end
if record.queued > run.number then return commit({'lost'}) end
if record.pending and record.pending ~= own and is_held(record.pending) then return commit({'wait'}) end
if record.checked == run.number and not record.pending then return commit({'said'}) end
if record.hash ~= args.was then return commit({'outdated', '', memory.known(record)}) end
if args.is_missing and not record.has_moved then return commit({'later'}) end
if args.is_missing and run.has_doors then
  local is_second_ask = record.asked == run.number
  -- A door is asked early, and a page cap may leave it no second ask. So it waits only for nearer ones.
  local before_depth = record.door and not is_second_ask and record.depth or math.huge
  if require('doors').is_another_shut(run, lease.lane, data, before_depth) then
    return commit({is_second_ask and 'doubtful' or 'later'})
  end
end
if record.hash == '' and not record.pending then memory.set_url(run, record, url) end
record.pending = own
save()
return commit({'publish', memory.url(run, record)})

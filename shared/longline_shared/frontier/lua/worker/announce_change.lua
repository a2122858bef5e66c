-- A worker is about to publish a change of a tracked URL. Mark it as pending until the lease is
-- acknowledged. If that never happens, whatever is found next is published, even if the page is by
-- then as it was before.
--
-- args: worker; token; was (the hash that the worker has compared the page with)
-- result: whether to publish it; or what is known now, if that is no longer the hash

local names, memory, run_shards = require('names'), require('memory'), require('run_shards')

local stored = call('HGET', P .. 'leases:' .. args.worker, args.token)
if not stored then return commit(false) end
local lease, data = unpacked(stored)
local run = run_shards.load(names.run_of(lease.lane))
local record, save
if run then record, save = memory.open(run, data) end
if not record then return commit(run_shards.accepts(run) or false) end
if record.hash ~= args.was then return commit(memory.known(record)) end
record.is_pending = true
save()
return commit(true)

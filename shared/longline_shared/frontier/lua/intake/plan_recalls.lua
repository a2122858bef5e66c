-- Home shard. Note seeds of a tracked run, and shelve its recalls for ../monitor/maintain_runs.lua to
-- queue. Later seeds get only another last one.
--
-- args: cursor; run; seeds (fields and values for `seeds:RUN`); in a batch's last call, the groups,
--   profiles and options of the recalls (see admit_arguments in ../../entries.py)
-- result: false if the cursor is stale

local cursors, run_shards, shelves = require('cursors'), require('run_shards'), require('shelves')

if cursors.is_stale(args.cursor) then return commit(false) end
local run = run_shards.load(args.run)
if not run_shards.accepts(run) then return commit(true) end
call('HSET', P .. 'seeds:' .. run.id, unpack(args.seeds))
if args.groups then
  local group, header = args.groups[1], args.profiles[1].header
  for stage = run.has_recalled and #group.payloads or 1, #group.payloads do
    shelves.put(run, 'recall', stage, group.lane, header .. group.payloads[stage], function(id) return args.options[id] end, true)
  end
  run.has_recalled = true
end
return commit(true)

-- Read some of the URLs that a tracked run's crawl knows.
--
-- args: run; start (a bucket); unseen (whether to leave out those that the run has queued already)
-- result: {rows (see KnownUrl in ../../memory.py), the next start or 0}

local memory, run_shards, seen = require('memory'), require('run_shards'), require('seen')

local BUCKETS_AT_ONCE = 25

local run, rows = run_shards.load(args.run), {}

local function add_row(record)
  if args.unseen and seen.has(run, record.fingerprint) then return end
  rows[#rows + 1] = {record.fingerprint, record.depth, record.hash ~= '', record.owner, record.shared, record.rest}
end

for index = args.start, args.start + BUCKETS_AT_ONCE - 1 do
  if not (run_shards.accepts(run) and memory.scan(run, index, add_row)) then return commit({rows, 0}) end
end
return commit({rows, args.start + BUCKETS_AT_ONCE})

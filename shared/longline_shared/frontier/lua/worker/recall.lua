-- Read some of the URLs that a tracked run's crawl knows.
--
-- args: run; start (a bucket); which ('all', 'doors', or 'unseen': those that the run has not queued)
-- result: {rows (see KnownUrl in ../../memory.py), the next start or 0}

local memory, run_shards = require('memory'), require('run_shards')

local BUCKETS_AT_ONCE = 25

local run, rows = run_shards.load(args.run), {}
if not run_shards.accepts(run) or args.which == 'doors' and memory.counts(run).doors == 0 then return commit({rows, 0}) end
if args.which == 'unseen' then run.is_recalled = true end

local function add_row(r)
  if args.which == 'doors' and not r.door or args.which == 'unseen' and r.queued >= run.number then return end
  local asked = r.has_moved and r.checked or max(r.checked, r.asked) -- One that is to be confirmed keeps its turn.
  rows[#rows + 1] = {r.fingerprint, r.depth, r.hash ~= '', r.owner, r.shared, r.rest, r.queued, asked, r.read}
end

for index = args.start, args.start + BUCKETS_AT_ONCE - 1 do
  if not memory.scan(run, index, add_row) then return commit({rows, 0}) end
end
return commit({rows, args.start + BUCKETS_AT_ONCE})

--@include crawls
-- Home shard. Count the seeds that have been admitted, let their runs finish, and move the mark.
--
-- args: cursor; mark; feeder; drained (true if the source is the overflow topic); runs, each with
--   id, version (now copied to every shard), more and seeds
-- result: false if the cursor is stale, or if Redis has lost a run that open.lua opened

if is_stale(args.cursor) then return reply(false) end
for _, fed in ipairs(args.runs) do
  if not load_crawl(fed.id) then return reply(false) end
end

for _, fed in ipairs(args.runs) do
  local crawl = load_crawl(fed.id)
  crawl.seeds, crawl.more, crawl.copied = crawl.seeds + fed.seeds, fed.more, fed.version
  crawl.feeders[args.cursor.source], crawl.fed_at = nil, now
  ping(fed.id)
end
advance(args.cursor, args.position)
if args.is_overflow then call('HSET', P .. 'state', 'drained', args.position) end
return reply(true)

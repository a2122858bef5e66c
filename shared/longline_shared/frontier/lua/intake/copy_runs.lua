--@include runs
-- Bring this shard's copies of runs up to date. Closing a run, or filling its page cap, counts
-- all that it has queued as purged at once; tend.lua then removes it.
--
-- args: create (true only from an intake); crawls, each with the fields set below, granted and full
-- result: each run's copy, or false if there is none

local function new_run(crawl)
  return {
    id = crawl.id, opened = crawl.opened, version = 0, keep = 0, progress = 0, review = true,
    admitted = 0, ended = 0, queued = 0, pages = 0, items = 0, failed = 0, skipped = 0,
    duplicates = 0, purged = 0, swept = 0, spilled = 0, spilled_to = 0,
    granted = 0, returned = 0, used = 0, seen = 0, buckets = 1, span = 1,
  }
end

local result = {}
for i, crawl in ipairs(args.crawls) do
  if args.create and not load_run(crawl.id) then runs[crawl.id] = new_run(crawl) end
  local run = load_run(crawl.id)
  if run then
    if crawl.version > run.version then
      run.version, run.state, run.expires = crawl.version, crawl.state, crawl.expires
      run.max_pages, run.domain_max_pages = crawl.max_pages, crawl.domain_max_pages
    end
    run.granted, run.full = max(run.granted, crawl.granted), run.full or crawl.full
    if not accepts(run) and run.queued > 0 then
      if run.state == 'closed' then run.swept = run.queued end
      count_purged(run, run.queued)
      run.queued = 0
    end
  end
  result[i] = run
end
return reply(result)

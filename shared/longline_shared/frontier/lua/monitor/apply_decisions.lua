--@include crawls
-- Home shard. Carry out what a review of each run found.
--
-- args: verdicts, each with the run's id, the `fed` and `version` that the review saw, and any of:
--   finished (the event) with its signature; expire; retire; forget; full; shards (each
--   {granted, returned, starved, used}) to share out max_pages
-- result: true. A verdict on a run that has changed since its review does nothing.

local function share_out(crawl, shards)
  local pool = crawl.max_pages
  for i, shard in ipairs(shards) do
    crawl.grants[i] = crawl.grants[i] or 0
    pool = pool - max(crawl.grants[i] - shard[2], shard[4])
  end
  for i, shard in ipairs(shards) do
    if shard[3] and shard[1] == crawl.grants[i] and pool > 0 then
      local share = math.ceil(pool / #shards)
      crawl.grants[i], pool = max(crawl.grants[i], shard[2] + shard[4]) + share, pool - share
      ping(crawl.id)
    end
  end
end

local function conclude(crawl, verdict)
  if verdict.shards then share_out(crawl, verdict.shards) end
  if verdict.full then crawl.full = true; ping(crawl.id) end
  if crawl.fed ~= verdict.fed or crawl.version ~= verdict.version then return ping(crawl.id) end
  if verdict.finished and verdict.signature > crawl.announced then
    crawl.announced, crawl.finished_at, crawl.more, crawl.feeders = verdict.signature, now, nil, {}
    crawl.announced_fed = crawl.fed
    add_job(pack({kind = 'finished', event = verdict.finished, runs = {crawl.id}}))
  end
  if verdict.expire then expire(crawl) end
  if verdict.retire then set_state(crawl, 'closed', 'done') end
  if verdict.forget then
    call('ZREM', P .. 'index', crawl.name .. crawl.id)
    call('DEL', P .. 'crawl:' .. crawl.id)
    crawls[crawl.id] = false
  end
end

for _, verdict in ipairs(args.verdicts) do
  local crawl = load_crawl(verdict.id)
  if crawl then conclude(crawl, verdict) end
end
return reply(true)

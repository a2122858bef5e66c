--@include crawls
-- Home shard. Find or open the run of each crawl that is about to get seeds, and hold back its
-- `finished` until fed.lua is called.
--
-- args: cursor; feeder (who holds it back); crawls, each with its name in the index, its ids, a
--   fresh run id, expires, max_pages and domain_max_pages
-- result: {now, crawl records}, or false if the cursor is stale

if is_stale(args.cursor) then return reply(false) end

local function current_crawl(wanted)
  local name = wanted.name
  local member = call('ZRANGEBYLEX', P .. 'index', '[' .. name, '(' .. name .. '~', 'LIMIT', 0, 1)[1]
  if not member then return end
  local crawl = load_crawl(member:sub(#name + 1))
  local overdue = crawl.expires ~= 0 and crawl.expires <= now
  if overdue and not crawl.feeders[args.cursor.source] then expire(crawl) end
  if crawl.state ~= 'closed' then return crawl end
  call('ZREM', P .. 'index', member)
end

local result = {}
for i, wanted in ipairs(args.openings) do
  local crawl = current_crawl(wanted)
  if not crawl then
    crawl = {
      id = wanted.id, name = wanted.name,
      appid = wanted.appid, crawlid = wanted.crawlid, spiderid = wanted.spiderid,
      state = 'open', version = 1, opened = now, changed = now, feeders = {}, grants = {},
      expires = 0, max_pages = 0, domain_max_pages = 0,
      fed = 0, seeds = 0, announced = 0,
    }
    crawls[crawl.id] = crawl
    call('ZADD', P .. 'index', 0, crawl.name .. crawl.id)
    ping(crawl.id)
  end
  for _, field in ipairs({'expires', 'max_pages', 'domain_max_pages'}) do
    -- The latest deadline wins. A cap cannot change: what it dropped is gone.
    local settable = field == 'expires' or crawl[field] == 0
    if settable and wanted[field] ~= 0 and wanted[field] ~= crawl[field] then
      crawl[field], crawl.version = wanted[field], crawl.version + 1
    end
  end
  crawl.feeders[args.cursor.source], crawl.fed, crawl.fed_at = true, crawl.fed + 1, now
  result[i] = crawl
end
return reply({now = now, runs = result})

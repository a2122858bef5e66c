-- The home shard's record of each run, the jobs for the Redis monitor, and the intake's marks.

local crawls = {}

local function load_crawl(id)
  if crawls[id] == nil then crawls[id] = read_record(P .. 'crawl:' .. id) end
  return crawls[id]
end

local function add_job(job)
  call('XADD', P .. 'jobs', '*', 'job', job)
end

-- Stop, expiry, reset and retention all end a run here. A closed run never opens again.
local function set_state(crawl, state, reason)
  if crawl.state == 'closed' or crawl.state == state then return false end
  crawl.state, crawl.reason, crawl.changed = state, reason, now
  crawl.version = crawl.version + 1
  ping(crawl.id)
  return true
end

local function expire(crawl)
  if set_state(crawl, 'closed', 'expired') then add_job(pack({kind = 'expired', runs = {crawl.id}})) end
end

-- True if another intake has moved the source's mark since this one read it.
local function is_stale(cursor)
  local mark = call('HGET', P .. 'marks', 'done ' .. cursor.source)
  return mark and tonumber(mark) ~= cursor.position
end

local function advance(cursor, mark)
  call('HSET', P .. 'marks', 'done ' .. cursor.source, mark)
end

savers[#savers + 1] = function()
  for id, crawl in pairs(crawls) do
    if crawl then call('SET', P .. 'crawl:' .. id, pack(crawl)) end
  end
end

-- Home shard. Find or open the run of each crawl that is about to get seeds, and hold back its
-- `finished` until finish_seeding.lua is called.
--
-- args: cursor; openings (see Opening in ../../cursors.py), each with its name in the index and a
--   fresh run id; refusals (the key that notes this source's); most_webhooks
-- result: {now, runs (false for an opening that is refused)}, or false if the cursor is stale

local run_records, cursors, archive = require('run_records'), require('cursors'), require('archive')

if cursors.is_stale(args.cursor) then return commit(false) end
local source = args.cursor.source

local REFUSALS_LIFE = 7 * 24 * 3600 * 1000

local function current_run(opening)
  local name = opening.name
  local member = call('ZRANGEBYLEX', P .. 'index', '[' .. name, '(' .. name .. '~', 'LIMIT', 0, 1)[1]
  if not member then return end
  local run = run_records.load(member:sub(#name + 1))
  local is_overdue = run.expires ~= 0 and run.expires <= now
  if is_overdue and not run.feeders[source] then run_records.expire(run) end
  local is_job_again = opening.job and not opening.job.remembers and run.job and not run.job.is_open
  if is_job_again then run_records.set_state(run, 'closed', 'done') end
  if run.state ~= 'closed' then return run end
  call('ZREM', P .. 'index', member)
end

local function new_run(opening)
  local earlier = archive.find(opening.name)
  if earlier then archive.forget(earlier) end
  local run = {
    id = opening.id, name = opening.name,
    appid = opening.appid, crawlid = opening.crawlid, spiderid = opening.spiderid,
    state = 'open', version = 1, opened = now, changed = now, feeders = {}, grants = {},
    expires = 0, max_pages = 0, domain_max_pages = 0,
    fed = 0, seeds = 0, announced = 0,
  }
  run_records.add(run)
  if opening.command then call('SET', P .. 'command:' .. run.id, opening.command) end
  return run
end

-- Whether the opening has a cap that could purge what earlier commands have queued.
local function is_late(opening, run)
  if not run or (run.finished_at or 0) > run.fed_at then return false end
  return (opening.max_pages > 0 and run.max_pages == 0) or (opening.domain_max_pages > 0 and run.domain_max_pages == 0)
end

-- False if the opening is refused. That is noted until the cursor has passed it, since the run may
-- have finished by the time that its commands are replayed, and in other batches.
local function run_for(opening)
  if not opening.refusable then return current_run(opening) or new_run(opening) end
  local first, last = unpack(opening.refusable)
  local kind = opening.name .. min(opening.max_pages, 1) .. min(opening.domain_max_pages, 1)
  local refused_to = tonumber(call('HGET', args.refusals, kind)) or -1
  if first > refused_to then
    local run = current_run(opening)
    if not is_late(opening, run) then return run or new_run(opening) end
  end
  call('HSET', args.refusals, kind, digits[max(last, refused_to)])
  call('PEXPIRE', args.refusals, REFUSALS_LIFE)
  return false
end

local function add_webhook(run, url)
  local key = P .. 'webhooks:' .. run.id
  call('LREM', key, 0, url)
  call('RPUSH', key, url)
  call('LTRIM', key, -args.most_webhooks, -1)
  run.has_webhooks = true
end

local function open(run, opening)
  for _, field in ipairs({'expires', 'max_pages', 'domain_max_pages'}) do
    -- The latest deadline wins. A cap cannot change: what it dropped is gone.
    local is_settable = field == 'expires' or run[field] == 0
    if is_settable and opening[field] ~= 0 and opening[field] ~= run[field] then
      run[field], run.version = opening[field], run.version + 1
    end
  end
  run_records.set_patience(run, opening.patience)
  if opening.job then require('seats').open_job(run, opening.job) end
  for _, url in ipairs(opening.webhooks) do add_webhook(run, url) end
  run.feeders[source], run.fed, run.fed_at = true, run.fed + 1, now
end

local runs = {}
for i, opening in ipairs(args.openings) do
  runs[i] = run_for(opening)
  if runs[i] then open(runs[i], opening) end
end
return commit({now = now, runs = runs})

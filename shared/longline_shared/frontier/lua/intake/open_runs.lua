-- Home shard. Find or open the run of each crawl that is about to get seeds, and hold back its
-- `finished` until finish_seeding.lua is called.
--
-- args: cursor; openings (see Opening in ../../cursors.py), each with its name in the index and a
--   fresh run id
-- result: {now, runs}, or false if the cursor is stale

local run_records, cursors, archive = require('run_records'), require('cursors'), require('archive')

if cursors.is_stale(args.cursor) then return commit(false) end
local source = args.cursor.source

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
  return run
end

local runs = {}
for i, opening in ipairs(args.openings) do
  local run = current_run(opening) or new_run(opening)
  for _, field in ipairs({'expires', 'max_pages', 'domain_max_pages'}) do
    -- The latest deadline wins. A cap cannot change: what it dropped is gone.
    local is_settable = field == 'expires' or run[field] == 0
    if is_settable and opening[field] ~= 0 and opening[field] ~= run[field] then
      run[field], run.version = opening[field], run.version + 1
    end
  end
  run_records.set_patience(run, opening.patience)
  if opening.job then require('seats').open_job(run, opening.job) end
  run.feeders[source], run.fed, run.fed_at = true, run.fed + 1, now
  runs[i] = run
end
return commit({now = now, runs = runs})

-- Home shard. Find or open the run of each crawl that is about to get seeds, and hold back its
-- `finished` until finish_seeding.lua is called.
--
-- args: cursor; openings (see Opening in ../../cursors.py), each with its name in the index and a
--   fresh run id; refusals (the key that notes this source's); most_webhooks; with a schedule, room
-- result: {now, runs (or for an opening that is refused, a Refusal)}, or false if the cursor is
--   stale, or is that of a schedule that has ended

local run_records, cursors, archive = require('run_records'), require('cursors'), require('archive')
local series, schedules = require('series'), require('schedules')

if cursors.is_stale(args.cursor) then return commit(false) end
for _, opening in ipairs(args.openings) do
  if opening.turn_of and opening.turn_of ~= (schedules.of(opening.name) or {}).id then return commit(false) end
end
local source = args.cursor.source

local REFUSALS, REFUSALS_LIFE = {'cap', 'track', 'mixed', 'room'}, 7 * 24 * 3600 * 1000
local MOST_RUNS_KEPT = 10000

local function is_serial(opening)
  return opening.rules or opening.schedule or schedules.of(opening.name)
end

-- Whether the crawl is to begin a new run, although this one has not been closed.
local function is_over(run, opening)
  if opening.has_seeds and (run.number or is_serial(opening)) then return run_records.has_finished(run) end
  return opening.job and not opening.job.remembers and run.job and not run.job.is_open
end

local function current_run(opening)
  local run = run_records.latest(opening.name)
  if not run then return end
  local is_overdue = run.expires ~= 0 and run.expires <= now
  if is_overdue and not run.feeders[source] then run_records.expire(run) end
  if is_over(run, opening) then
    opening.is_paused = run.state == 'paused' and is_serial(opening)
    run_records.set_state(run, 'closed', 'done')
  end
  if run.state ~= 'closed' then return run end
  call('ZREM', P .. 'index', run.name .. run.id)
end

local function number(run)
  series.number(run)
  local beyond = call('ZRANGE', P .. 'history:' .. run.name, -MOST_RUNS_KEPT - 1, -MOST_RUNS_KEPT - 1)[1]
  local oldest = beyond and run_records.load(beyond)
  if oldest and oldest.summary then archive.forget(oldest) end
end

local function new_run(opening)
  local earlier = archive.find(opening.name)
  if earlier then archive.supersede(earlier) end
  local is_paused = opening.is_paused or (schedules.of(opening.name) or {}).is_paused
  local run = {
    id = opening.id, name = opening.name,
    appid = opening.appid, crawlid = opening.crawlid, spiderid = opening.spiderid,
    state = is_paused and 'paused' or 'open', version = 1, opened = now, changed = now, feeders = {}, grants = {},
    expires = 0, max_pages = 0, domain_max_pages = 0,
    fed = 0, seeds = 0, announced = 0,
  }
  run_records.add(run)
  if opening.command then call('SET', P .. 'command:' .. run.id, opening.command) end
  if opening.rules then
    number(run)
    series.track(run, opening.rules)
  end
  return run
end

-- Whether the opening has a cap that could purge what earlier commands have queued.
local function is_late(opening, run)
  if opening.takes_late_caps or run_records.has_finished(run) then return false end
  return (opening.max_pages > 0 and run.max_pages == 0) or (opening.domain_max_pages > 0 and run.domain_max_pages == 0)
end

-- Returns the run, or why the opening is refused.
local function run_or_refusal(opening)
  if opening.schedule and require('room').make() > 1 then return 'room' end
  local schedule = opening.schedule and schedules.of(opening.name)
  if schedule and schedule.is_tracked ~= (opening.rules ~= nil) then return 'mixed' end
  local run = current_run(opening)
  if not run then return new_run(opening) end
  if opening.has_seeds and (not run.memory) ~= (not opening.rules) then return 'track' end
  return is_late(opening, run) and 'cap' or run
end

local has_refused = call('EXISTS', args.refusals) == 1

-- A refusal is noted until the cursor has passed it, since the run may have finished by the time
-- that its commands are replayed, and in other batches.
local function run_for(opening)
  if not opening.refusable then return current_run(opening) or new_run(opening) end
  local first, last = unpack(opening.refusable)
  local kind = opening.name .. min(opening.max_pages, 1) .. min(opening.domain_max_pages, 1)
    .. (opening.rules and 't' or '') .. (opening.schedule and 's' or '') .. ' '
  local found
  for _, refusal in ipairs(has_refused and REFUSALS or {}) do
    local refused_to = tonumber(call('HGET', args.refusals, kind .. refusal)) or -1
    if first <= refused_to then found, last = refusal, max(last, refused_to) end
  end
  found = found or run_or_refusal(opening)
  if type(found) == 'string' then
    call('HSET', args.refusals, kind .. found, digits[last])
    call('PEXPIRE', args.refusals, REFUSALS_LIFE)
  end
  return found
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
  if opening.schedule then schedules.set(opening, run.state == 'paused') end
  if schedules.of(run.name) then
    if not run.number then number(run) end
    if opening.expires ~= 0 and opening.schedule then schedules.set_deadline(run.name, opening.expires) end
  end
  if opening.job then require('seats').open_job(run, opening.job) end
  for _, url in ipairs(opening.webhooks) do add_webhook(run, url) end
  run.feeders[source], run.fed, run.fed_at = true, run.fed + 1, now
end

local runs = {}
for i, opening in ipairs(args.openings) do
  runs[i] = run_for(opening)
  if type(runs[i]) == 'table' then open(runs[i], opening) end
end
return commit({now = now, runs = runs})

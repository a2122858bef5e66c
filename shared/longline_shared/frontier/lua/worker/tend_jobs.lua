-- Home shard. Take in what a worker says of the seats that it holds, and give it more.
--
-- args: worker; name (for `%(worker)s`); spiders; most (seats that it may hold; 0 as it leaves);
--   reports (see SeatReport in ../../seats.py); lease_timeout
-- result: {seats (see Seat there: all that it holds), is_more (it is to ask again soon)}

local run_records, run_shards, seats = require('run_records'), require('run_shards'), require('seats')

local worker = args.worker
local HELD, ANYONES_AFTER, MOST_SPREAD = P .. 'seats:' .. worker, 1000, 100

local function note_counts(run, seat, report)
  local shard = next(report.counts) and run_shards.load(run.id)
  if not shard then return end
  for name, count in pairs(report.counts) do shard[name] = (shard[name] or 0) + count - (seat.counted[name] or 0) end
  local last = report.places[#report.places]
  if last and redis.sha1hex(pack(last)) ~= seat.last_listed then -- Or the report has been here before.
    for _, result in ipairs(report.places) do require('results').add(shard, unpack(result)) end
    seat.last_listed = redis.sha1hex(pack(last))
  end
  seat.counted, shard.spilled_to = report.counts, max(shard.spilled_to, report.overflow_offset)
end

local function note_end(run, number, report)
  run.job.stats[#run.job.stats + 1] = report.stats
  if report.ending == 'left' then return seats.vacate(run, number) end
  if report.ending == 'suspended' then return seats.renew(run, number) end
  if report.ending == 'stopped' then run_records.set_state(run, 'closed', 'stopped') end
  seats.remove(run, number)
  -- Seeds have come while it closed.
  if run.state ~= 'closed' and report.fed ~= run.fed then seats.reopen(run) end
end

for _, report in ipairs(args.reports) do
  local run = run_records.load(report.run)
  local seat = run and run.job and run.job.seats[report.number]
  if seat and seat.holder == worker then
    seat.has_opened, seat.progress = true, next(report.progress) and report.progress or nil
    note_counts(run, seat, report)
    if report.has_queued then
      run.fed = run.fed + 1
      request_review(run.id)
    end
    if report.ending then note_end(run, report.number, report) end
  end
end

local load, is_more = call('HLEN', HELD), false

-- A new job goes to the worker that has the fewest, unless that one is slow to take it.
local function has_fewest(spider)
  local key = P .. 'job_loads:' .. spider
  while true do
    local idlest, its_load = unpack(call('ZRANGE', key, '0', '0', 'WITHSCORES'))
    if not idlest or tonumber(its_load) >= load then return true end
    if (tonumber(call('ZSCORE', P .. 'workers', idlest)) or 0) > now then return false end
    call('ZREM', key, idlest)
  end
end

local function take_vacancy(spider)
  local key = P .. 'vacancies:' .. spider
  local id, since = unpack(call('ZRANGE', key, '0', '0', 'WITHSCORES'))
  if not id then return end
  is_more = true
  if tonumber(since) > now - ANYONES_AFTER and not has_fewest(spider) then return end
  local run = run_records.load(id)
  local number = run and seats.vacancy_in(run)
  if number then
    seats.assign(run, number, worker, args.name)
    load = load + 1
  end
  if not (number and seats.vacancy_in(run)) then call('ZREM', key, id) end
end

local function may_join(run)
  if not run or run.state ~= 'open' or run.job.idle == run.fed then return false end
  for _, seat in pairs(run.job.seats) do
    if not seat.holder or seat.holder == worker then return false end
  end
  return true
end

local function join_spread_jobs(spider)
  for _, id in ipairs(call('ZRANGE', P .. 'spread:' .. spider, '0', MOST_SPREAD - 1)) do
    if load < args.most and may_join(read_record(P .. 'crawl:' .. id)) then
      local run = run_records.load(id)
      seats.assign(run, seats.add(run), worker, args.name)
      load = load + 1
    end
  end
end

for _, spider in ipairs(args.spiders) do
  if load < args.most then take_vacancy(spider) end
  join_spread_jobs(spider)
end
for _, spider in ipairs(args.spiders) do
  local key = P .. 'job_loads:' .. spider
  if load < args.most then call('ZADD', key, load, worker) else call('ZREM', key, worker) end
  call('PEXPIRE', key, args.lease_timeout)
end
if args.most == 0 and load == 0 then
  call('ZREM', P .. 'workers', worker)
else
  call('ZADD', P .. 'workers', now + args.lease_timeout, worker)
end

local held = {}
for _, place in ipairs(call('HKEYS', HELD)) do
  local id, number = place:match('^(%S+) (%S+)$')
  local run = run_records.peek(id)
  local seat = run and run.job.seats[number]
  if seat then
    held[#held + 1] = {
      run = id, number = number, spider = run.spiderid, name = seat.name, deaths = seat.deaths,
      opened = run.opened, fed = run.fed, is_spread = run.job.spread,
      is_idle = run.job.idle == run.fed, lacks_journal = seat.lacks_journal, progress = seat.progress,
      close_reason = run.state == 'closed' and run.reason or run.full and run.job.idle and 'capped' or nil,
    }
  else
    call('HDEL', HELD, place)
  end
end
return commit({seats = held, is_more = is_more})

-- Home shard. Which worker runs each instance of a job.
--
-- A run's `job` has `spider`, `spread`, `is_open` (its instances have yet to close), `seats`, `idle`
-- (the run's `fed` when it was last found with nothing left) and `stats` (of the instances that
-- have closed). A seat has `holder` (none while it is vacant), `name` (its first holder's), `deaths`
-- (of holders while the instance opened or closed), `has_opened`, `counted` (its holder's counts so
-- far), `last_listed` (a hash of its last result's place), `progress` (see SeatReport in ../../seats.py),
-- `has_feeds` (items that must be stored, even if the run is closed) and `lacks_journal`.

local run_records = require('run_records')
local seats = {}

function seats.journal_key(run, number)
  return P .. 'journal:' .. run.id .. ':' .. number
end

function seats.wake_workers(run)
  call('PUBLISH', JOBS_CHANNEL_PREFIX .. run.job.spider, '')
end

local function offer(run)
  call('ZADD', P .. 'vacancies:' .. run.job.spider, 'NX', now, run.id)
  seats.wake_workers(run)
end

function seats.add(run)
  run.job.last_seat = (run.job.last_seat or 0) + 1
  local number = tostring(run.job.last_seat)
  run.job.seats[number] = {deaths = 0}
  return number
end

-- Have an instance opened, unless the job has one.
function seats.reopen(run)
  local job = run.job
  if job.is_open then return end
  job.is_open = true
  seats.add(run)
  offer(run)
  if job.spread then call('ZADD', P .. 'spread:' .. job.spider, now, run.id) end
end

-- `wanted` is the `job` of an Opening in ../../cursors.py.
function seats.open_job(run, wanted)
  if run.job and run.job.is_open then return end
  local numbered = run.number and wanted.options:sub(1, -2) .. ',"run":' .. run.number .. '}'
  call('SET', P .. 'job:' .. run.id, numbered or wanted.options)
  run.job = {spider = wanted.spider, spread = wanted.spread, seats = {}, stats = {}}
  seats.reopen(run)
end

function seats.assign(run, number, worker, name)
  local seat = run.job.seats[number]
  seat.holder, seat.name, seat.has_opened, seat.counted = worker, seat.name or name, nil, {}
  call('HSET', P .. 'seats:' .. worker, run.id .. ' ' .. number, '')
end

function seats.vacancy_in(run)
  for number, seat in pairs(run.job.seats) do
    if not seat.holder and (run.state ~= 'closed' or seat.has_feeds) then return number end
  end
end

function seats.vacate(run, number)
  local seat = run.job.seats[number]
  call('HDEL', P .. 'seats:' .. seat.holder, run.id .. ' ' .. number)
  seat.holder = nil
  if run.state == 'closed' then request_review(run.id) end
  offer(run)
end

function seats.remove(run, number)
  local job, holder = run.job, run.job.seats[number].holder
  if holder then call('HDEL', P .. 'seats:' .. holder, run.id .. ' ' .. number) end
  call('UNLINK', seats.journal_key(run, number))
  job.seats[number] = nil
  if next(job.seats) then return end
  job.is_open, job.idle = nil, nil
  call('ZREM', P .. 'vacancies:' .. job.spider, run.id)
  call('ZREM', P .. 'spread:' .. job.spider, run.id)
  request_review(run.id)
end

-- Go on under a new number, which gives the feeds new names.
function seats.renew(run, number)
  if run.state ~= 'closed' then
    seats.add(run)
    offer(run)
  end
  seats.remove(run, number)
end

-- Once `finished` has been announced.
function seats.clear(run)
  for number in pairs(run.job.seats) do seats.remove(run, number) end
  run.job.stats = {}
end

-- Returns how many seats the worker had. With `blame`, it has died.
function seats.vacate_all(worker, blame)
  local held = call('HKEYS', P .. 'seats:' .. worker)
  for _, place in ipairs(held) do
    local id, number = place:match('^(%S+) (%S+)$')
    local run = run_records.load(id)
    local seat = run and run.job.seats[number]
    if seat then
      if blame and (not seat.has_opened or run.job.idle == run.fed) then seat.deaths = seat.deaths + 1 end
      seats.vacate(run, number)
    end
  end
  call('DEL', P .. 'seats:' .. worker)
  return #held
end

return seats

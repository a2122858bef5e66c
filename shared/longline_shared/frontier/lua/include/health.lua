-- What an origin's fetches say of its health, and whose fault a setback is.
--
-- In an origin's record: `served` (it has given a page); `witness` ({path, time, weak}: a page that
-- was good, and `weak` if that was for no GET, or a temporary redirect); `spare` (the path of the one
-- before); `checking` (the witness is being fetched);
-- `goods` (when the latest good fetches began, kept until `watched`); `setbacks` (in a row) and
-- `breaks` (the same, of answers that had begun); `pause`
-- and `hold` (no fetch before then but the witness's, and none at all); `recoveries`; `shaky` (until
-- then no URL is blamed, since good ones have failed lately); `trouble`; and `troubled` (when the
-- last trouble ended).

local origins = require('origins')
local health = {}

local WITNESS_LIFE, WATCH_TIME, PAUSE = 30000, 120000, 1000
local SHAKY_TIME, RECOVERY_MEMORY, RECOVERIES_WHEN_SHAKY = 20000, 60000, 3
local GOODS_KEPT, MANY_BREAKS = 8, 3

function health.wake(name)
  local origin = origins.load(name)
  return require('waiters').wake(name, origin.trouble or origin.robots_trouble)
end

-- Whether workers should name the next good page, which also keeps the record from expiring.
function health.wants_witness(origin, run)
  -- A home page is the likeliest to be served while the rest is down.
  if not origin.witness or origin.witness.path == '/' then return true end
  if (origin.spare or origin.witness.path) == origin.witness.path then return true end
  if run and run.memory and origin.witness.time < run.opened then return true end -- Its site is expected to have changed.
  return origin.witness.time < now - min(WITNESS_LIFE, origin.memory / 4)
end

function health.has_witness(origin)
  return origin.witness and not origin.witness.weak
end

-- A page that has failed cannot speak for its origin: it may have broken by itself.
function health.dismiss_witness(origin, path)
  if origin.spare and origin.witness and origin.witness.path:gsub('#$', '') == path then
    origin.witness, origin.spare = {path = origin.spare, time = origin.witness.time}, nil
  end
end

function health.is_shaky(origin)
  return (origin.shaky or 0) > now
end

-- Whether so many fetches in a row have failed that more of them would show nothing new. A response
-- that has begun shows that the site is there, so it takes more of those.
function health.is_failing(origin)
  return (origin.setbacks or 0) > 1 or (origin.breaks or 0) >= MANY_BREAKS
end

-- Until when ordinary fetches wait for a doubt to be settled; true if for the witness's answer.
function health.paused_until(origin)
  if origin.checking and health.is_failing(origin) then return true end
  local time = max(origin.pause or 0, origin.hold or 0)
  return time > now and time
end

-- Keep the evidence coming, and ordinary fetches away if they fail too, for `wait` and a moment more.
function health.watch(origin, wait)
  origin.watched = now + wait + WATCH_TIME
  if health.is_failing(origin) then origin.pause = now + wait + PAUSE end
end

function health.goods_since(origin, time)
  local count, latest = 0, time
  for _, started in ipairs(origin.goods or {}) do
    if started >= time then count, latest = count + 1, max(latest, started) end
  end
  return count, latest
end

-- Where nothing but the witness can speak for the origin, only its failure is conclusive.
function health.note_trouble(name, setback, started, by_witness)
  local origin = origins.change(name)
  local has_witness = health.has_witness(origin)
  local trouble = require('trouble')
  origin.trouble = trouble.note(origin.trouble, name, origin, setback, started, by_witness or not has_witness)
  origin.trouble.confirmed = origin.trouble.confirmed or (by_witness and has_witness)
  origin.trouble.begun = origin.trouble.begun and not has_witness
end

local function note_recovery(origin)
  local recent = origin.recoveries and origin.recoveries.time > now - RECOVERY_MEMORY and origin.recoveries
  origin.recoveries = recent or {count = 0, time = now}
  origin.recoveries.count = origin.recoveries.count + 1
  if origin.recoveries.count >= RECOVERIES_WHEN_SHAKY or health.is_shaky(origin) then
    origin.shaky = now + SHAKY_TIME
  end
end

local function note_answer(origin, permit, report)
  if report.witness and not (report.weak and origin.witness and not origin.witness.weak) then
    local old = health.has_witness(origin) and origin.witness.path
    if old and old ~= report.witness and not old:find('^/#?$') then origin.spare = old end
    origin.witness = {path = report.witness, weak = report.weak or nil}
  end
  if report.witness then origin.served, origin.witness.time = true, now end
  if report.recovered then note_recovery(origin) end
  origin.setbacks, origin.breaks, origin.pause = nil, nil, nil
  if origin.trouble and permit.time >= origin.trouble.began then
    if origin.trouble.confirmed then origin.shaky = now + SHAKY_TIME end
    origin.trouble, origin.troubled, origin.hold = nil, now, nil
  end
  if (origin.watched or 0) <= now then
    origin.goods, origin.watched = nil, nil
  elseif report.result == 'page' or report.by_witness then
    origin.goods = origin.goods or {}
    table.insert(origin.goods, 1, permit.time)
    origin.goods[GOODS_KEPT + 1] = nil
  end
end

local function note_setback(name, origin, permit, report)
  local setback = report.setback
  if report.by_witness or (permit.probe and origin.trouble) then
    return health.note_trouble(name, setback, permit.time, report.by_witness)
  end
  local counter = setback.begun and 'breaks' or 'setbacks'
  origin[counter] = (origin[counter] or 0) + 1
  if setback.backs_off then origin.hold = now + PAUSE * setback.jitter end
  health.watch(origin, 0)
end

-- Take in the report on a fetch. An empty one stands for a permit that came back unused. Returns
-- false if it was no news, as another like it would not be.
function health.note(permit, report)
  local name, origin = permit.origin, origins.load(permit.origin)
  if report.leaves and not health.has_witness(origin) then
    -- Redirecting may be all that the origin does.
    report = {result = 'page', witness = report.witness, weak = true, by_witness = report.by_witness}
  end
  -- Every URL may lead to a maintenance page, so such a probe shows nothing until it is followed.
  local is_open = report.result == 'detour' and permit.probe and origin.trouble
  local is_answer = report.result == 'page' or report.result == 'answered' or (report.result == 'detour' and not is_open)
  local was_shut = origin.trouble or origin.pause or permit.checks
  if not (was_shut or origin.watched or report.witness or report.recovered or report.setback) then return false end
  origins.change(name)
  if permit.checks then origin.checking = nil end
  if permit.probe and origin.trouble then origin.trouble.probing = nil end
  if is_answer then
    note_answer(origin, permit, report)
  elseif is_open then
    require('trouble').note_detour(origin.trouble)
  elseif report.setback then
    note_setback(name, origin, permit, report)
  elseif report.by_witness then
    origin.witness = nil -- It cannot be fetched any more, for some reason that is not the site's.
  end
  if was_shut and (is_answer or permit.probe or permit.checks) then health.wake(name) end
  return true
end

return health

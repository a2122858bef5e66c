--@include budgets origins
-- End fetches: free their place in the budget, and act on how the site answered.
--
-- args: worker; patience (how long an origin may stay silent); releases, each {token} for a plain
--   answer or {token, report} (see Report in ../leases.py)
-- result: true. A token that the worker no longer holds changes nothing.

local SLOTS = P .. 'slots:' .. args.worker
local FIRST_BACKOFF, MAX_BACKOFF = 1000, 30000

local function back_off(state, slot, report)
  if report.hold then
    state.hold = max(state.hold, now + report.hold)
  elseif slot.time >= (state.backed_off or 0) then
    -- Fetches that were under way together fail together and count once. A retry that fails says
    -- more about its URL than about the domain, so only a first try makes the wait longer.
    local level = report.retry and 0 or state.level or 0
    if not report.retry then state.level = level + 1 end
    state.hold = max(state.hold, now + min(FIRST_BACKOFF * 2 ^ level, MAX_BACKOFF) * report.jitter)
    state.backed_off = now
  end
end

local function release(slot, report)
  local state, verdict = free_slot(slot), report.verdict or 'answered'
  if verdict == 'unused' and slot.interval > 0 and state.due == slot.due then
    state.due = slot.due - slot.interval
    if slot.spider then schedule_first_claim(slot.spider, slot.budget, now) end
  elseif verdict == 'answered' then
    state.level = nil
  elseif verdict == 'refused' or verdict == 'silent' then
    back_off(state, slot, report)
  end
  if verdict == 'silent' then
    note_silence(slot.origin, args.patience, {'host_down', report.detail})
  elseif (verdict == 'answered' or verdict == 'refused') and load_origin(slot.origin).since then
    note_answer(slot.origin)
  end
  state.pace = report.pace or state.pace
  if report.delay then
    change_origin(slot.origin).delay = report.delay
    state.due = max(state.due, slot.time + report.delay)
  end
end

local tokens = {}
for i, ended in ipairs(args.releases) do tokens[i] = ended[1] end
local slots, PLAIN = {}, {} -- Fetches that were granted together have the same record.
for i, stored in ipairs(call('HMGET', SLOTS, unpack(tokens))) do
  if stored then
    slots[stored] = slots[stored] or unpacked(stored)
    release(slots[stored], args.releases[i][2] or PLAIN)
  end
end
call('HDEL', SLOTS, unpack(tokens))
return reply(true)

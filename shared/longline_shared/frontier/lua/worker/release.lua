-- End fetches: give their permits back, and act on how the site answered.
--
-- args: worker; patience (how long an origin may stay silent); tokens; reports (by token, for
--   those that were not a plain answer: see Report in ../../leases.py)
-- result: true. A token that the worker no longer holds changes nothing.

local budgets, origins = require('budgets'), require('origins')

local PERMITS, ANSWERED = P .. 'slots:' .. args.worker, {result = 'answered'}

local function release(permit, report)
  local state, result = budgets.release(permit), report.result
  if result == 'unused' then
    budgets.refund(state, permit)
  elseif result == 'answered' then
    state.level = nil
  elseif result == 'refused' or result == 'silent' then
    budgets.back_off(state, permit, report)
  end
  if result == 'silent' then
    origins.note_silence(permit.origin, args.patience, {'host_down', report.detail})
  elseif (result == 'answered' or result == 'refused') and origins.load(permit.origin).since then
    origins.note_answer(permit.origin)
  end
  state.pace = report.pace or state.pace
  if report.delay then
    origins.change(permit.origin).delay = report.delay
    state.due = max(state.due, permit.time + report.delay)
  end
end

local permits = {} -- Those that were given together have the same record.
for i, stored in ipairs(call('HMGET', PERMITS, unpack(args.tokens))) do
  if stored then
    permits[stored] = permits[stored] or unpacked(stored)
    release(permits[stored], args.reports[args.tokens[i]] or ANSWERED)
  end
end
call('HDEL', PERMITS, unpack(args.tokens))
return commit(true)

-- End fetches: give their permits back, and act on how the site answered.
--
-- args: worker; tokens; reports (by token, for those that gave anything but a plain page: see
--   Report in ../../leases.py)
-- result: true. A token that the worker no longer holds changes nothing.

local budgets, origins, health = require('budgets'), require('origins'), require('health')

local PERMITS, PAGE = P .. 'slots:' .. args.worker, {result = 'page'}

local function release(permit, report)
  local state = budgets.release(permit)
  if report.result == 'unused' then
    if budgets.refund(state, permit) then health.wake(permit.origin) end
  elseif report.setback then
    budgets.back_off(state, permit, report.setback)
  elseif report.result ~= 'excused' then
    state.level = nil
  end
  state.pace = report.pace or state.pace
  if report.delay then
    origins.change(permit.origin).delay = report.delay
    local pace = budgets.load_pace(permit.origin, permit.split)
    pace.due = max(pace.due, permit.time + report.delay)
  end
  if not permit.is_hop then health.note(permit, report) end
end

local permits = {} -- Those that were given together have the same record.
for i, stored in ipairs(call('HMGET', PERMITS, unpack(args.tokens))) do
  if stored then
    permits[stored] = permits[stored] or unpacked(stored)
    release(permits[stored], args.reports[args.tokens[i]] or PAGE)
  end
end
call('HDEL', PERMITS, unpack(args.tokens))
return commit(true)

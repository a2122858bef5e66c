-- End fetches: give their permits back, and act on how the site answered.
--
-- args: worker; tokens; reports (by token, for those that gave anything but a plain page: see
--   Report in ../../leases.py)
-- result: true. A token that the worker no longer holds changes nothing.

local budgets, origins, health = require('budgets'), require('origins'), require('health')

local PERMITS, PAGE = P .. 'slots:' .. args.worker, {result = 'page'}

local function release(permit, report, count)
  local state = budgets.release(permit, count)
  if report.result == 'unused' then
    if budgets.refund(state, permit) then health.wake(permit.origin) end
  elseif report.setback then
    budgets.back_off(state, permit, report.setback)
  elseif report.result ~= 'excused' then
    state.level, state.deaths = nil, nil
  end
  state.pace = report.pace or state.pace
  if report.delay then
    origins.change(permit.origin).delay = report.delay
    local pace = budgets.load_pace(permit.origin, permit.split)
    pace.due = max(pace.due, permit.time + report.delay)
  end
  for _ = 1, permit.is_hop and 0 or count do
    if not health.note(permit, report) then break end
  end
end

-- Permits that were given together have the same record, and their plain pages end together.
local permits, plain_pages, in_order = memo(unpacked), {}, {}
local function release_plain_pages()
  for i = 1, #in_order do
    local stored = in_order[i]
    release(permits[stored], PAGE, plain_pages[stored])
    plain_pages[stored], in_order[i] = nil, nil
  end
end

local tokens, reports = args.tokens, args.reports
local held = call('HMGET', PERMITS, unpack(tokens))
for i = 1, #held do
  local stored, report = held[i], reports[tokens[i]]
  if stored and report then
    release_plain_pages()
    release(permits[stored], report, 1)
  elseif stored then
    if not plain_pages[stored] then in_order[#in_order + 1] = stored end
    plain_pages[stored] = (plain_pages[stored] or 0) + 1
  end
end
release_plain_pages()
call('HDEL', PERMITS, unpack(tokens))
return commit(true)

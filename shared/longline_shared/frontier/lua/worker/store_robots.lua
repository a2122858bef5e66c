-- End the fetch of a robots.txt.
--
-- args: worker; token; and either body, stamp, delay and ttl, or else failure ({reason, detail})
--   with patience (at most; 0 gives up at once), jitter and hold (from Retry-After), or else excuse
--   ({reason, detail}, or false)
-- result: true. A token that the worker no longer holds changes nothing.

local budgets, origins = require('budgets'), require('origins')

local stored = call('HGET', P .. 'slots:' .. args.worker, args.token)
if not stored then return commit(true) end
call('HDEL', P .. 'slots:' .. args.worker, args.token)
local permit = unpacked(stored)
local name, state = permit.origin, budgets.release(permit)

if args.excuse ~= nil then
  -- Not the site's fault: the request that asked for robots.txt bears the failure alone.
  origins.change(name).excuse = args.excuse or nil
elseif args.failure then
  -- The more there is to lose, the longer it is worth waiting: a second for each waiting URL.
  local patience = min(args.patience, max(permit.robots, 10) * 1000)
  local origin = origins.note_silence(name, patience, args.failure)
  state.hold = max(state.hold, now + args.hold)
  if not origins.failure(origin, true) then
    local wait = min(1000 * 2 ^ (origin.tries - 1), 30000) * args.jitter
    call('ZADD', P .. 'alarms', now + wait, 'origin ' .. name)
    return commit(true)
  end
else
  origins.note_answer(name)
  local origin = origins.change(name)
  origin.valid, origin.stamp, origin.delay = now + args.ttl, args.stamp, args.delay
  call('HSET', P .. 'origin:' .. name, 'robots', args.body)
end
origins.end_robots_wait(name)
return commit(true)

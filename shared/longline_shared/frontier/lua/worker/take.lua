-- Lease requests that may be fetched now, and charge their budgets.
--
-- args: worker; taking (its spider); want; load (the fetches it had under way a moment ago);
--   is_crowded; behind (the set of runs that it wants nothing of now); policy (see ../../policy.py)
-- result: {batches (see decode_leases in ../../leases.py), options (by id), wait (milliseconds
--   until it is worth asking again)}

local alarms, turns, visit = require('alarms'), require('turns'), require('visit')
local schedule, handout = require('schedule'), require('handout')

local worker, spider, want = args.worker, args.taking, args.want
local HUNGRY, PERMITS = P .. 'hungry:' .. spider, P .. 'slots:' .. worker
local MAX_WAIT, SHARING_WAIT = 1000, 5

-- The other worker with room that has the fewest fetches under way, and how many it has.
local function idlest_other()
  local hungry = call('ZRANGE', HUNGRY, '0', '1', 'WITHSCORES')
  local at = hungry[1] == worker and 3 or 1
  return hungry[at], tonumber(hungry[at + 1])
end

-- Where the sites allow fewer fetches than the workers could run, split them with the idlest.
local idlest, idle_load = idlest_other()
local is_sharing = idlest and args.load >= idle_load + 2
if is_sharing then want = min(want, math.ceil((args.load + idle_load) / 2) - call('HLEN', PERMITS)) end

local function has_room()
  return handout.size < want
end

alarms.ring()
local own = args.policy.egress
local is_more_to_share = own and require('egress').share_out(spider, own)
schedule.own = own or ''
local is_work_left = turns.take(spider, has_room, function(track, budget, scheduled)
  return visit.budget(track, budget, scheduled, want - handout.size)
end)
if own then
  require('egress').keep(spider, own)
  is_work_left = is_work_left or is_more_to_share or call('EXISTS', P .. 'turns:' .. spider) == 1
end
handout.save(args.policy.lease_timeout)

local due = min(first_score(P .. 'tracks:' .. spider), first_score(P .. 'alarms'))
if own then due = min(due, first_score(P .. 'tracks:' .. spider .. own)) end
local wait = min(due - now, MAX_WAIT)
if is_work_left then
  wait = is_sharing and SHARING_WAIT or 0
  call('ZREM', HUNGRY, worker)
  if idlest then schedule.wake_worker(spider, idlest) end
else
  call('ZADD', HUNGRY, call('HLEN', PERMITS), worker)
  -- This worker may be full when the next fetch falls due, so another must know of it.
  if not has_room() and wait < MAX_WAIT and idlest then schedule.wake_worker(spider, idlest) end
end
return commit({batches = handout.batches, options = handout.options, wait = max(wait, 0)})

-- A schedule for each egress name, so that the names do not take each other's turns.
--
-- Every script writes to the spider's common schedule. A worker with an egress name copies what is
-- due there to the schedule of each live name, and takes from its own alone.

local names, schedule, claims, turns = require('names'), require('schedule'), require('claims'), require('turns')
local egress = {}

local MEMORY, MOST_WOKEN = 120000, 50

local function live_names(spider, own)
  local key = P .. 'egress:' .. spider
  call('ZADD', key, now + args.policy.lease_timeout, own)
  call('ZREMRANGEBYSCORE', key, '-inf', now)
  call('PEXPIRE', key, MEMORY)
  return call('ZRANGE', key, '0', '-1')
end

-- Returns true if there is more to copy.
function egress.share_out(spider, own)
  local live, has_news = live_names(spider, own), false
  local is_more = turns.take(spider, function() return true end, function(track, budget)
    if claims.first_two(spider, budget) ~= track then return schedule.remove(track, budget) end
    -- It stays in the common schedule, for names that have yet to join.
    schedule.put_off(track, budget, schedule.next_recheck(track))
    local _, _, priority = names.parse_track(track)
    for _, name in ipairs(live) do
      call('ZADD', P .. 'ready:' .. track .. name, 'LT', now, budget)
      call('ZADD', P .. 'turns:' .. spider .. name, 'NX', schedule.next_turn() - priority, track)
      for _, key in ipairs({'ready:' .. track, 'turns:' .. spider, 'tracks:' .. spider}) do
        call('PEXPIRE', P .. key .. name, MEMORY)
      end
    end
    has_news = true
  end)
  for _, worker in ipairs(has_news and call('ZRANGE', P .. 'hungry:' .. spider, '0', MOST_WOKEN) or {}) do
    if worker ~= args.worker then schedule.wake_worker(spider, worker) end
  end
  return is_more
end

-- The name's keys go by themselves once it has.
function egress.keep(spider, own)
  call('PEXPIRE', P .. 'tracks:' .. spider .. own, MEMORY)
  call('PEXPIRE', P .. 'turns:' .. spider .. own, MEMORY)
end

return egress

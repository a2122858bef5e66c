-- When each track may next fetch from each budget, whose turn it is, and which worker to wake.

local names = require('names')
-- `own` ends the keys of the schedule that this script takes from: see egress.lua.
-- `additions` counts the calls of `add`, after which an earlier reading of the schedule is stale.
local schedule = {own = '', additions = 0}

local TURN_STEP = 2 ^ -44
local SHORTEST_RECHECK = 1000
local turn
local spiders_with_news = {}

-- A fraction that grows with each call: added to a score, it sends a member behind its equals.
function schedule.next_turn()
  turn = (turn or tonumber(call('HGET', P .. 'state', 'turn')) or 0) + 1
  return turn * TURN_STEP
end

-- One of the spider's idle workers is woken when the script commits.
function schedule.tell_workers(spider)
  spiders_with_news[spider] = true
end

function schedule.add(track, budget, time)
  local _, spider, priority = names.parse_track(track)
  schedule.additions = schedule.additions + 1
  call('ZADD', P .. 'ready:' .. track, digits[time], budget)
  if time <= now then
    call('ZADD', P .. 'turns:' .. spider, 'NX', schedule.next_turn() - priority, track)
  else
    call('ZADD', P .. 'tracks:' .. spider, 'LT', time, track)
  end
  spiders_with_news[spider] = true
end

function schedule.remove(track, budget)
  call('ZREM', P .. 'ready:' .. track, budget)
end

-- The next four are for the worker that is taking, and concern its own schedule.

function schedule.put_off(track, budget, time)
  call('ZADD', P .. 'ready:' .. track .. schedule.own, digits[time], budget)
end

function schedule.skip(track, budget)
  call('ZREM', P .. 'ready:' .. track .. schedule.own, budget)
end

function schedule.count_due(track)
  return call('ZCOUNT', P .. 'ready:' .. track .. schedule.own, '-inf', now)
end

-- When to look again at what nothing announces: at most a thousand of a track's budgets a second.
function schedule.next_recheck(track)
  return now + max(SHORTEST_RECHECK, call('ZCARD', P .. 'ready:' .. track .. schedule.own))
end

function schedule.forget_if_idle(track)
  if call('EXISTS', P .. 'ready:' .. track) == 1 then return end
  local _, spider = names.parse_track(track)
  call('ZREM', P .. 'tracks:' .. spider, track)
  call('ZREM', P .. 'turns:' .. spider, track)
end

function schedule.wake_worker(spider, worker)
  if call('ZREM', P .. 'hungry:' .. spider, worker) == 1 then
    call('PUBLISH', WORKER_CHANNEL_PREFIX .. worker, P)
  end
end

on_commit(function()
  if turn then call('HSET', P .. 'state', 'turn', turn) end
  for spider in pairs(spiders_with_news) do
    -- A worker that is `taking` asks for work next, and wakes another if it leaves some.
    if spider ~= args.taking then
      local worker = call('ZRANGE', P .. 'hungry:' .. spider, '0', '0')[1]
      if worker then schedule.wake_worker(spider, worker) end
    end
  end
end)

return schedule

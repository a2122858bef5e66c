-- Bring keys from format 1 to format 2. A key that needs no change is left alone.
--
-- args: keys (without the shard's prefix); format (to record, in the last call)
-- result: true

local lanes, claims, run_shards = require('lanes'), require('claims'), require('run_shards')

for _, key in ipairs(args.keys) do
  local kind, rest = key:match('^(%a+):(.+)$')
  local stored_as = call('TYPE', P .. key).ok
  if kind == 'origin' and stored_as == 'hash' then
    call('DEL', P .. key) -- Its robots.txt is fetched again.
  elseif kind == 'waiters' and stored_as == 'set' then
    for _, lane in ipairs(call('SMEMBERS', P .. key)) do
      local budget = lanes.budget_of(lane)
      if budget then lanes.open(lane, budget, true) end
    end
    call('DEL', P .. key)
  elseif kind == 'claims' then
    claims.schedule_first(rest:match('^([^:]+):(.+)$')) -- A worker with no hits may have lost it.
  elseif kind == 'run' and run_shards.load(rest) then
    local run = run_shards.load(rest)
    run.depths = run.depths or 1 -- Its fingerprints have no depth.
  end
end
if args.format then call('SET', P .. 'format', args.format) end
return commit(true)

-- Name the largest domains of each of some runs.
--
-- args: runs; limit (how many domains of each)
-- result: for the first of the runs, at least one: {count (of its domains with a backlog), largest
--   (a name and its backlog, then the next)}

local result, steps = {}, 2000
for i, run in ipairs(args.runs) do
  local key = P .. 'domains:' .. run
  local largest = call('ZRANGE', key, '0', digits[args.limit - 1], 'REV', 'WITHSCORES')
  local count = #largest / 2
  result[i] = {count = count < args.limit and count or call('ZCARD', key), largest = largest}
  steps = steps - 3 - count
  if steps <= 0 then break end
end
return commit(result)

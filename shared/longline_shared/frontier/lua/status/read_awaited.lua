-- Describe the origins in trouble that a run waits for, the one that it will give up last first.
--
-- args: run; count
-- result: {count (of them all), origins (see Awaited in ../../backlog.py)}

local origins = require('origins')

local run = read_record(P .. 'run:' .. args.run)
local key, rows, over = P .. 'awaited:' .. args.run, {}, 0
local found = call('ZRANGE', key, '0', args.count - 1, 'REV', 'WITHSCORES')
for i = 1, #found, 2 do
  local origin = origins.load(found[i])
  local trouble = origin.robots_trouble or origin.trouble
  if trouble then
    local until_at = max(found[i + 1], run and run.patience and 0 or trouble.asked or 0)
    rows[#rows + 1] = {
      origin = found[i], why = trouble.detail, since = trouble.began / 1000, until_at = until_at / 1000,
    }
  else
    over = over + 1
  end
end
return commit({count = call('ZCARD', key) - over, origins = rows})

-- Counts the entries that refer to each set of options, which goes with the last of them, and to
-- each second in which a seed arrived, which tells how old a fingerprint can still matter.

local entry, run_shards = require('entry'), require('run_shards')
local references = {}

local changes = memo(function() return {} end)

function references.add(run, data, count)
  if #data < HEADER_SIZE then return end
  local by_header, header = changes[run], data:sub(1, HEADER_SIZE)
  by_header[header] = (by_header[header] or 0) + count
end

local function refer_to_options(run_id, options_id, count)
  local total = call('HINCRBY', P .. 'holds:' .. run_id, options_id, count)
  if total > 0 and total ~= count then return end
  local base = entry.base_options_id(call('HGET', P .. 'options:' .. run_id, options_id))
  if base then refer_to_options(run_id, base, total > 0 and 1 or -1) end
  if total <= 0 then
    call('HDEL', P .. 'holds:' .. run_id, options_id)
    call('HDEL', P .. 'options:' .. run_id, options_id)
  end
end

local function refer_to_second(run_id, second, count)
  local field = second .. 's'
  local total = call('HINCRBY', P .. 'holds:' .. run_id, field, count)
  if total <= 0 then
    call('HDEL', P .. 'holds:' .. run_id, field)
    call('ZREM', P .. 'ages:' .. run_id, field)
  elseif total == count then
    call('ZADD', P .. 'ages:' .. run_id, second * 1000, field)
  end
end

local function save(run, by_header, sign)
  for header, count in pairs(by_header) do
    if count * sign > 0 then
      refer_to_options(run.id, entry.options_id(header), count)
      refer_to_second(run.id, floor(entry.seed_time(header) / 1000), count)
    end
  end
end

on_commit(function()
  for run, by_header in pairs(changes) do
    if run_shards.accepts(run) then
      save(run, by_header, 1) -- First, so that options that are still in use never reach zero.
      save(run, by_header, -1)
    end
  end
end)

return references

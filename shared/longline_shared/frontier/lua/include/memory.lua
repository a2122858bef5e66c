-- How full Redis is.

local memory = {}

-- Whether Redis uses more than `share` of its high-water mark: that many bytes or, for 0, a part of
-- its memory.
function memory.is_past(high_water, share)
  local info = call('INFO', 'memory')
  local limit = high_water
  if limit == 0 then limit = info:match('\nmaxmemory:(%d+)') * 0.7 end
  if limit == 0 then limit = info:match('\ntotal_system_memory:(%d+)') * 0.4 end
  return tonumber(info:match('\nused_memory:(%d+)')) > limit * share
end

return memory

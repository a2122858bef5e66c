-- Whether Redis uses more than `share` of its high-water mark: that many bytes or, for 0, a part of
-- its memory.
local function is_past(high_water, share)
  local memory = call('INFO', 'memory')
  local limit = high_water
  if limit == 0 then limit = memory:match('\nmaxmemory:(%d+)') * 0.7 end
  if limit == 0 then limit = memory:match('\ntotal_system_memory:(%d+)') * 0.4 end
  return tonumber(memory:match('\nused_memory:(%d+)')) > limit * share
end

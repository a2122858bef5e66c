-- How far each source of commands has been applied, as the home shard knows it.

local cursors = {}

-- True if another intake has moved the cursor since this one read it.
function cursors.is_stale(cursor)
  local stored = call('HMGET', P .. 'marks', 'done ' .. cursor.source, 'epoch ' .. cursor.source)
  local position, epoch = tonumber(stored[1]), tonumber(stored[2])
  return position and position ~= cursor.position or epoch and epoch > cursor.epoch
end

function cursors.advance(cursor, position)
  call('HSET', P .. 'marks', 'done ' .. cursor.source, position)
  if cursor.epoch >= 0 then call('HSET', P .. 'marks', 'epoch ' .. cursor.source, cursor.epoch) end
end

return cursors

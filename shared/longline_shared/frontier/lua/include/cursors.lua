-- How far each source of commands has been applied, as the home shard knows it.

local cursors = {}

-- True if another intake has moved the cursor since this one read it.
function cursors.is_stale(cursor)
  local source = cursor.source
  local stored = call('HMGET', P .. 'marks', 'done ' .. source, 'epoch ' .. source, 'losses ' .. source)
  local position, epoch, losses = tonumber(stored[1]), tonumber(stored[2]) or -1, tonumber(stored[3]) or 0
  return position and (position ~= cursor.position or epoch > cursor.epoch or losses > cursor.losses)
end

function cursors.advance(cursor, position)
  call('HSET', P .. 'marks', 'done ' .. cursor.source, position)
  if cursor.epoch >= 0 then call('HSET', P .. 'marks', 'epoch ' .. cursor.source, cursor.epoch) end
  if cursor.losses > 0 then call('HSET', P .. 'marks', 'losses ' .. cursor.source, cursor.losses) end
end

return cursors

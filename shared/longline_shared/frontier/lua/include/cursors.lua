-- How far each source of commands has been applied, as the home shard knows it.

local cursors = {}

-- True if another intake has moved the cursor since this one read it.
function cursors.is_stale(cursor)
  local position = call('HGET', P .. 'marks', 'done ' .. cursor.source)
  return position and tonumber(position) ~= cursor.position
end

function cursors.advance(cursor, position)
  call('HSET', P .. 'marks', 'done ' .. cursor.source, position)
end

return cursors

-- How far each source of commands has been applied, as the home shard knows it.

local cursors = {}

-- True if another intake has moved the cursor since this one read it.
function cursors.is_stale(cursor)
  local position, log = unpack(call('HMGET', P .. 'marks', 'done ' .. cursor.source, 'log ' .. cursor.source))
  if position and tonumber(position) ~= cursor.position then return true end
  -- A position can come twice if the log has lost its end.
  local epoch, losses = (log or '-1 0'):match('(%S+) (%S+)')
  return tonumber(epoch) > cursor.epoch or tonumber(losses) > cursor.losses
end

function cursors.advance(cursor, position)
  call('HSET', P .. 'marks', 'done ' .. cursor.source, position)
  -- Only with a move, since this describes the records before the position.
  if position ~= cursor.position and (cursor.epoch >= 0 or cursor.losses > 0 or cursor.newest ~= '-1') then
    call('HSET', P .. 'marks', 'log ' .. cursor.source, ('%d %d %s'):format(cursor.epoch, cursor.losses, cursor.newest))
  end
end

return cursors

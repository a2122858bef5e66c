-- Reading and changing an entry's header. ../../entries.py defines its layout.

local entry = {}

function entry.is_whole(data)
  return #data >= HEADER_SIZE + FINGERPRINT_SIZE
end

function entry.is_tracked(data)
  return data:byte(FLAGS_AT) % 2 == TRACKED
end

function entry.strikes(data)
  return data:byte(STRIKES_AT)
end

function entry.with_strike(data)
  local strikes = string.char(min(data:byte(STRIKES_AT) + 1, 255))
  return data:sub(1, STRIKES_AT - 1) .. strikes .. data:sub(STRIKES_AT + 1)
end

function entry.options_id(data)
  return data:sub(OPTIONS_ID_AT, OPTIONS_ID_AT + OPTIONS_ID_SIZE - 1)
end

function entry.seed_time(data)
  return (struct.unpack('>d', data, SEED_TIME_AT))
end

function entry.fingerprint(data)
  return data:sub(HEADER_SIZE + 1, HEADER_SIZE + FINGERPRINT_SIZE)
end

-- The id of the options that a seed's descendants add their lineage to, if `options` is such a set.
function entry.base_options_id(options)
  return options and options:sub(1, 1) == DERIVED and options:sub(2, OPTIONS_ID_SIZE + 1)
end

return entry

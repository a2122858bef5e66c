-- Reading and changing an entry's header. ../../entries.py defines its layout.

local entry = {}

local byte, sub, band, read_number = string.byte, string.sub, bit.band, struct.unpack

function entry.is_whole(data)
  return #data >= HEADER_SIZE + FINGERPRINT_SIZE
end

function entry.is_tracked(data)
  return band(byte(data, FLAGS_AT), TRACKED) ~= 0
end

local function with_flags(data, flags)
  return sub(data, 1, FLAGS_AT - 1) .. string.char(flags) .. sub(data, FLAGS_AT + 1)
end

function entry.is_revisit(data)
  return band(byte(data, FLAGS_AT), REVISIT) ~= 0
end

-- The duplicate filter does not know of a revisit, since it knows of the first visit.
function entry.as_revisit(data)
  return with_flags(data, bit.bor(band(byte(data, FLAGS_AT), bit.bnot(TRACKED)), REVISIT))
end

function entry.untracked(data)
  return with_flags(data, band(byte(data, FLAGS_AT), bit.bnot(TRACKED)))
end

function entry.with_doubts(data, doubts)
  return with_flags(data, byte(data, FLAGS_AT) % DOUBT + doubts * DOUBT)
end

-- A fresh entry in the place of `data`, for the request in `payload`.
function entry.as_request(data, payload)
  local flags = band(byte(data, FLAGS_AT), TRACKED + REVISIT) + REQUEST_KIND
  return with_flags(sub(data, 1, STRIKES_AT - 1) .. '\0' .. sub(data, STRIKES_AT + 1, HEADER_SIZE), flags) .. payload
end

-- What tells a REQUEST from any other for the same URL.
function entry.request_key(data)
  return sub(data, HEADER_SIZE + 1, HEADER_SIZE + FINGERPRINT_SIZE + ID_SIZE)
end

-- `origin` is that of the entry's lane.
function entry.url(data, origin)
  local kind, at = band(byte(data, FLAGS_AT), KIND_BITS), HEADER_SIZE + FINGERPRINT_SIZE
  if kind == REQUEST_KIND then return (select(2, cmsgpack.unpack_one(data, at + ID_SIZE)):match('^[^#]*')) end
  return origin .. sub(data, at + 1 + (kind == SEED_KIND and TAG_SIZE or 0))
end

function entry.depth(data)
  return (read_number('>I4', data, DEPTH_AT))
end

function entry.with_depth(data, depth)
  return sub(data, 1, DEPTH_AT - 1) .. struct.pack('>I4', depth) .. sub(data, DEPTH_AT + 4)
end

function entry.strikes(data)
  return byte(data, STRIKES_AT)
end

function entry.with_strikes(data, strikes)
  return sub(data, 1, STRIKES_AT - 1) .. string.char(strikes) .. sub(data, STRIKES_AT + 1)
end

function entry.options_id(data)
  return sub(data, OPTIONS_ID_AT, OPTIONS_ID_AT + OPTIONS_ID_SIZE - 1)
end

function entry.seed_time(data)
  return (read_number('>d', data, SEED_TIME_AT))
end

function entry.fingerprint(data)
  return sub(data, HEADER_SIZE + 1, HEADER_SIZE + FINGERPRINT_SIZE)
end

-- The id of the options that a seed's descendants add their lineage to, if `options` is such a set.
function entry.base_options_id(options)
  return options and options:sub(1, 1) == DERIVED and options:sub(2, OPTIONS_ID_SIZE + 1)
end

return entry

-- Linear hashing: a table of fingerprints that grows one bucket at a time, so that buckets stay
-- small and no step is long. Its `sizes` are `buckets` (how many) and `span` (a power of two).

local buckets = {}

local read_number = struct.unpack

function buckets.index_of(sizes, fingerprint)
  local index = read_number('>I4', fingerprint) % (2 * sizes.span)
  return index < sizes.buckets and index or index - sizes.span
end

-- Add a bucket. Returns the index of the one whose members must be shared with it, and its own.
function buckets.grow(sizes)
  local old, new = sizes.buckets - sizes.span, sizes.buckets
  sizes.buckets = new + 1
  if sizes.buckets == 2 * sizes.span then sizes.span = sizes.buckets end
  return old, new
end

return buckets

-- The part of a tracked crawl's memory that is on this shard: each URL that the crawl has queued.
--
-- It holds no links. Instead, every run asks for every URL that is known, whether it gave a page or
-- not. A bucket is one string, since a hash of such long values would cost twice as much. In it, each
-- URL has its fingerprint, the size of its fields, and those:
--
--   depth                 the smallest at which it has been found
--   owner, shared, rest   its lineage, and the URL as so many bytes of that one's anchor and the rest
--   queued, checked, read the numbers of the last runs that queued it, counted it and read its links
--   asked                 the last run that asked for it and did not count it, as for a dead link
--   pending               the lease that may have published a change of it, and is not acknowledged
--   hash, read_depth, terms, door, has_moved    see Known in ../../leases.py

local buckets, entry = require('buckets'), require('entry')
local memory = {}

local BUCKET_LOAD, FIELDS_AT, UNREAD = 16, FINGERPRINT_SIZE + 2, 2 ^ 50
local byte, sub, find, read_number = string.byte, string.sub, string.find, struct.unpack
local parts = memo(function(id) return read_record(P .. 'memory:' .. id) end)
local resized, anchors = {}, {}

local function key_of(part, index)
  return P .. 'memory:' .. part.id .. ':' .. digits[index]
end

local function after(bucket, at)
  return at + FIELDS_AT + read_number('>I2', bucket, at + FINGERPRINT_SIZE)
end

local function decode(text)
  local r = {fingerprint = sub(text, 1, FINGERPRINT_SIZE)}
  r.depth, r.owner, r.shared, r.rest, r.queued, r.checked, r.read, r.pending,
    r.hash, r.read_depth, r.terms, r.door, r.has_moved, r.asked = unpacked(sub(text, FIELDS_AT + 1))
  return r
end

local function encode(r)
  local fields = pack(
    r.depth, r.owner, r.shared, r.rest, r.queued, r.checked, r.read, r.pending,
    r.hash, r.read_depth, r.terms, r.door, r.has_moved, r.asked
  )
  return r.fingerprint .. struct.pack('>I2', #fields) .. fields
end

-- The texts of a bucket's URLs.
local function members(key)
  local bucket, texts, at = call('GET', key) or '', {}, 1
  while at <= #bucket do
    local next = after(bucket, at)
    texts[#texts + 1], at = sub(bucket, at, next - 1), next
  end
  return texts
end

local function set_members(key, texts)
  if texts[1] then call('SET', key, table.concat(texts)) else call('DEL', key) end
end

local function split_bucket(part)
  local from, to = buckets.grow(part)
  local kept, moved = {}, {}
  for _, text in ipairs(members(key_of(part, from))) do
    local side = buckets.index_of(part, text) == to and moved or kept
    side[#side + 1] = text
  end
  set_members(key_of(part, from), kept)
  set_members(key_of(part, to), moved)
end

local function count(part, name, change)
  part[name], resized[part] = part[name] + change, true
end

-- Returns the URL's record if it is known, and a function that writes a record in its place.
local function look_up(part, fingerprint)
  local key = key_of(part, buckets.index_of(part, fingerprint))
  local bucket, at = call('GET', key) or '', 1
  -- A site chooses some of a bucket's bytes, so a match counts only where a member starts.
  local match = find(bucket, fingerprint, 1, true)
  while match and at ~= match do
    at = after(bucket, at)
    if at > match then match = find(bucket, fingerprint, at, true) end
  end
  at = match or #bucket + 1
  local old = match and sub(bucket, at, after(bucket, at) - 1) or ''
  return match and decode(old), function(record)
    local new = encode(record)
    if new == old then return end
    if #new == #old then return call('SETRANGE', key, digits[at - 1], new) end
    call('SET', key, sub(bucket, 1, at - 1) .. new .. sub(bucket, at + #old))
    if not match then count(part, 'urls', 1) end
    if part.urls > part.buckets * BUCKET_LOAD then split_bucket(part) end
  end
end

-- Create the memory's part on this shard unless it has one, and return it.
function memory.open_part(id)
  call('SET', P .. 'memory:' .. id, pack({id = id, buckets = 1, span = 1, urls = 0, pages = 0, doors = 0}), 'NX')
  return parts[id]
end

-- How many `urls` the run's memory has here, and how many of them are `pages` and `doors`.
function memory.counts(run)
  return parts[run.memory] or {}
end

-- Returns the record of an entry's URL, if it is known, and a function that saves it.
function memory.open(run, data)
  local part = entry.is_whole(data) and parts[run.memory]
  local record, write
  if part then record, write = look_up(part, entry.fingerprint(data)) end
  if not record then return end
  local was_page, was_door = record.hash ~= '', record.door ~= false
  return record, function()
    if was_page ~= (record.hash ~= '') then count(part, 'pages', was_page and -1 or 1) end
    if was_door ~= (record.door ~= false) then count(part, 'doors', was_door and -1 or 1) end
    write(record)
  end
end

-- What a worker is told of a record.
function memory.known(r)
  return r and {r.hash, r.pending ~= false, r.read_depth, r.terms, r.door or '', r.has_moved, r.checked + r.asked > 0} or {}
end

-- `owner` is that of a profile: see ../../entries.py. It is kept even if others have all of its links.
function memory.add_owner(run, owner)
  if owner.lineage and parts[run.memory] then
    call('HSETNX', P .. 'owners:' .. run.memory, owner.id, pack({owner.lineage, 0, false}))
  end
end

-- Note that the owner's seed has led to its anchor in this run.
function memory.land(run, owner, is_temporary)
  call('HSET', P .. 'owners:' .. run.memory, owner.id, pack({owner.lineage, run.number, is_temporary}))
end

local function anchor_of(run, owner)
  if owner == '' then return '' end
  local name = run.memory .. owner
  anchors[name] = anchors[name] or cjson.decode(unpacked(call('HGET', P .. 'owners:' .. run.memory, owner))[1])[2]
  return anchors[name]
end

function memory.url(run, record)
  return sub(anchor_of(run, record.owner), 1, record.shared) .. record.rest
end

function memory.set_url(run, record, url)
  local shared, anchor = 0, anchor_of(run, record.owner)
  while shared < #anchor and byte(url, shared + 1) == byte(anchor, shared + 1) do shared = shared + 1 end
  record.shared, record.rest = shared, sub(url, shared + 1)
end

-- Note an entry that is being queued. Its first owner in a run stands, and of a URL's several
-- spellings, the one that is known.
function memory.add(run, origin, data, profile)
  local owner = profile.owner
  local part, depth, fingerprint = parts[run.memory], entry.depth(data), entry.fingerprint(data)
  if not part then return end
  local record, write = look_up(part, fingerprint)
  if not record or record.owner ~= owner.id and record.queued < run.number then
    local url = record and memory.url(run, record) or entry.url(data, origin)
    record = record or {
      fingerprint = fingerprint, depth = depth, queued = 0, checked = 0, read = 0, pending = false,
      hash = '', read_depth = 0, terms = '', door = false, has_moved = false, asked = 0,
    }
    -- What it links to may be its earlier owner's. Only a last recall to come would see to that.
    if record.hash ~= '' and run.is_recalled then record.read_depth = UNREAD end
    record.owner = owner.id
    memory.set_url(run, record, url)
  end
  if entry.is_revisit(data) and not profile.continues then record.read_depth = UNREAD end
  record.depth, record.queued = min(record.depth, depth), max(record.queued, run.number)
  write(record)
  return record
end

-- Note a duplicate that has come by a shorter path.
function memory.lower_depth(run, data)
  local record, save = memory.open(run, data)
  if record then
    record.depth = min(record.depth, entry.depth(data))
    save()
  end
end

local function is_kept(run, record)
  return record.hash ~= '' or record.pending or record.door or record.queued >= run.epoch
end

-- Whether a link's URL is one that a recall of this run will queue anyway, under the same owner. It
-- must be left to that, or it would go before the doors and out of its turn under a cap.
function memory.leave_to_recall(run, data, owner)
  if run.is_recalled then return false end
  local record, save = memory.open(run, data)
  if not (record and record.owner == owner.id and record.queued < run.number and is_kept(run, record)) then return false end
  record.depth = min(record.depth, entry.depth(data))
  save()
  return true
end

-- Give `visit` each record of one bucket. URLs that give no page, and have not been queued in this
-- epoch, are dropped instead. Returns whether there are more buckets. A URL only moves to a later one.
function memory.scan(run, index, visit)
  local part = parts[run.memory]
  if not part then return false end
  local texts, kept = members(key_of(part, index)), {}
  for _, text in ipairs(texts) do
    local record = decode(text)
    if is_kept(run, record) then
      kept[#kept + 1] = text
      visit(record)
    end
  end
  if #kept < #texts then
    count(part, 'urls', #kept - #texts)
    set_members(key_of(part, index), kept)
  end
  return index + 1 < part.buckets
end

-- Delete up to `most` buckets. Returns whether any are left.
function memory.discard(id, most)
  local key = P .. 'memory:' .. id
  local part = read_record(key .. ':left') or read_record(key)
  call('UNLINK', key, key .. ':left', P .. 'owners:' .. id)
  if not part then return false end
  for _ = 1, min(most, part.buckets) do
    part.buckets = part.buckets - 1
    call('DEL', key_of(part, part.buckets))
  end
  if part.buckets > 0 then call('SET', key .. ':left', pack(part)) end
  return part.buckets > 0
end

on_commit(function()
  for part in pairs(resized) do call('SET', P .. 'memory:' .. part.id, pack(part)) end
end)

return memory

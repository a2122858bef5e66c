-- The part of a tracked crawl's memory that is on this shard: each URL that the crawl has queued.
--
-- It holds no links. Instead, every run asks for every URL that is known, whether it gave a page or
-- not. A bucket is one string, since a hash of such long values would cost twice as much. In it, each
-- URL has its fingerprint, the size of its fields, and those:
--
--   depth                 the smallest at which it has been found
--   owner, shared, rest   its lineage, and the URL as so many bytes of that one's anchor and the rest
--   epoch                 the run's, when it was last queued
--   checked               the number of the last run that counted it
--   hash, is_pending, read_depth, terms    see Known in ../../leases.py

local buckets, entry = require('buckets'), require('entry')
local memory = {}

local BUCKET_LOAD, FIELDS_AT = 16, FINGERPRINT_SIZE + 2
local byte, sub, find, read_number = string.byte, string.sub, string.find, struct.unpack
local parts = memo(function(id) return read_record(P .. 'memory:' .. id) end)
local resized, owners = {}, {}

local function key_of(part, index)
  return P .. 'memory:' .. part.id .. ':' .. digits[index]
end

local function after(bucket, at)
  return at + FIELDS_AT + read_number('>I2', bucket, at + FINGERPRINT_SIZE)
end

local function decode(text)
  local r = {fingerprint = sub(text, 1, FINGERPRINT_SIZE)}
  r.depth, r.owner, r.shared, r.rest, r.epoch, r.checked, r.hash, r.is_pending, r.read_depth, r.terms =
    unpacked(sub(text, FIELDS_AT + 1))
  return r
end

local function encode(r)
  local fields = pack(r.depth, r.owner, r.shared, r.rest, r.epoch, r.checked, r.hash, r.is_pending, r.read_depth, r.terms)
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

function memory.create(id)
  call('SET', P .. 'memory:' .. id, pack({id = id, buckets = 1, span = 1, urls = 0, pages = 0}), 'NX')
end

-- Returns how many URLs the run's memory has, and how many of them are pages.
function memory.size(run)
  local part = parts[run.memory] or {}
  return part.urls, part.pages
end

-- Returns the record of an entry's URL, if it is known, and a function that saves it.
function memory.open(run, data)
  local part = entry.is_whole(data) and parts[run.memory]
  local record, write
  if part then record, write = look_up(part, entry.fingerprint(data)) end
  if not record then return end
  local was_page = record.hash ~= ''
  return record, function()
    if was_page ~= (record.hash ~= '') then count(part, 'pages', was_page and -1 or 1) end
    write(record)
  end
end

-- What a worker is told of a record.
function memory.known(record)
  return record and {record.hash, record.is_pending, record.read_depth, record.terms} or {}
end

local function set_owner(part, record, owner, url)
  local shared, anchor = 0, owner.anchor
  while shared < #anchor and byte(url, shared + 1) == byte(anchor, shared + 1) do shared = shared + 1 end
  record.owner, record.shared, record.rest = owner.id, shared, sub(url, shared + 1)
  if owner.lineage and not owners[part.id .. owner.id] then
    owners[part.id .. owner.id] = true
    call('HSETNX', P .. 'owners:' .. part.id, owner.id, owner.lineage)
  end
end

-- Note an entry that is being queued. `owner` is that of its profile: see ../../entries.py.
function memory.add(run, origin, data, owner)
  local part, depth, fingerprint = parts[run.memory], entry.depth(data), entry.fingerprint(data)
  if not part then return end
  local record, write = look_up(part, fingerprint)
  record = record or {
    fingerprint = fingerprint, depth = depth, checked = 0, hash = '', is_pending = false, read_depth = 0, terms = '',
  }
  if record.owner ~= owner.id then set_owner(part, record, owner, entry.url(data, origin)) end
  record.depth, record.epoch = min(record.depth, depth), run.epoch
  write(record)
end

-- Note a duplicate that has come by a shorter path.
function memory.lower_depth(run, data)
  local record, save = memory.open(run, data)
  if record then
    record.depth = min(record.depth, entry.depth(data))
    save()
  end
end

-- Give `visit` each record of one bucket. URLs of an earlier epoch that give no page are dropped
-- instead. Returns whether there are more buckets. A URL only ever moves to a later one.
function memory.scan(run, index, visit)
  local part = parts[run.memory]
  if not part then return false end
  local texts, kept = members(key_of(part, index)), {}
  for _, text in ipairs(texts) do
    local record = decode(text)
    if record.hash ~= '' or record.is_pending or record.epoch >= run.epoch then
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

-- Queue requests, leaving out duplicates.
--
-- args: groups and options (see admit_arguments in ../../entries.py); room (see
--   ../include/room.lua); from a worker, its name; from an intake, source with the first and last
--   position of these requests, from_overflow and unless_forked
-- result: {results}, one string a group and one AdmitResult a request. From an intake, it may
--   instead be {done (the last position that was admitted before)}, {is_full} or {is_forked}.

local names, entry, room = require('names'), require('entry'), require('room')
local lanes, seen = require('lanes'), require('seen')
local run_shards, references = require('run_shards'), require('references')

local FOR_EVER = 2 ^ 50

if args.unless_forked then
  local info = redis.pcall('INFO', 'persistence')
  if type(info) == 'string' and info:find('_in_progress:1', 1, true) then return commit({is_forked = true}) end
end

local source, is_full = args.source, room.make() > 1
if source then
  local done, is_overflowing = unpack(call('HMGET', P .. 'marks', source, 'spilling ' .. source))
  if done and tonumber(done) >= args.first then return commit({done = tonumber(done)}) end
  -- A replay must go the way of the first try, whose requests may be in the topic already.
  if is_full and not args.from_overflow then call('HSET', P .. 'marks', 'spilling ' .. source, '1') end
  if is_full or is_overflowing then return commit({is_full = true}) end
  call('HSET', P .. 'marks', source, args.last)
end

local stored_options = {}

local function store_options(run, id)
  if id and not stored_options[run.id .. id] then
    stored_options[run.id .. id] = true
    call('HSETNX', P .. 'options:' .. run.id, id, args.options[id])
    store_options(run, entry.base_options_id(args.options[id]))
  end
end

local function given_options(id)
  return args.options[id]
end

local function enqueue(run, lane, profile, entries)
  local _, _, domain, origin = names.parse_lane(lane)
  store_options(run, entry.options_id(profile.header))
  for i = 1, profile.owner and run.memory and #entries or 0 do
    local record = require('memory').add(run, origin, entries[i], profile)
    if record and record.door then require('doors').set(run, lane, entries[i], record.depth) end
  end
  run.at_limit = run.at_limit or profile.at_limit or nil
  run_shards.count_admitted(run, #entries)
  run_shards.count_queued(run, domain, #entries)
  references.add(run, profile.header, #entries)
  if profile.delay > 0 then
    require('delayed').push(lane, entries, now + profile.delay)
  else
    lanes.push(lane, entries, profile.front)
  end
end

-- Returns the result for each of the group's payloads, and the entries to queue.
local function sift(run, group, profile)
  local header, seed_time = profile.header, entry.seed_time(profile.header)
  local is_tracked, has_no_room = entry.is_tracked(header), is_full and not profile.continues
  local depth = entry.depth(header)
  -- In a memory's first run there is nothing to recall.
  local may_leave = profile.is_found and run.memory and run.memory ~= run.id
  local waiting = seen.waiting_value(run, depth)
  local once, results, entries, count = group.once or {}, {}, {}, 0
  for i, payload in ipairs(group.payloads) do
    local fingerprint, key = payload:sub(1, FINGERPRINT_SIZE), once[i]
    local is_replay = key and seen.has(run, key)
    local is_left = may_leave and require('memory').leave_to_recall(run, header .. payload, profile.owner)
    local is_new = is_tracked and not (is_replay or is_left or has_no_room) and seen.add_if_new(run, fingerprint, waiting)
    local is_duplicate, known_depth
    if profile.filtered and not (is_new or is_replay or is_left) then
      is_duplicate, known_depth = seen.is_duplicate(run, fingerprint, seed_time, profile.timeout)
    end
    if is_replay then
      results[i] = ADMITTED
    elseif is_left then
      results[i] = DUPLICATE
    elseif is_duplicate then
      results[i] = DUPLICATE
      if source then run.duplicates = run.duplicates + 1 end
      if profile.limited and depth < (known_depth or math.huge) then
        require('shortcuts').note(run, group.lane, header .. payload, given_options)
        if profile.owner and run.memory then require('memory').lower_depth(run, header .. payload) end
      end
    elseif has_no_room then
      results[i] = NO_ROOM
    else
      results[i], count = ADMITTED, count + 1
      entries[count] = header .. payload
      if is_tracked and not is_new then seen.note_waiting(run, fingerprint, depth) end
      if key then seen.note_done(run, key, 0) end
    end
  end
  return table.concat(results), entries
end

local function admit(group)
  local profile, size = args.profiles[group.profile], #group.payloads
  local parent = group.parent and call('HGET', P .. 'leases:' .. args.worker, group.parent)
  if group.parent and not parent then return ADMITTED end -- Another worker runs the parent again.
  local run = run_shards.load(names.run_of(group.lane))
  if run and args.from_overflow then run.spilled, run.review = run.spilled - size, true end
  if not run_shards.accepts(run) then
    if run and source then
      run_shards.count_admitted(run, size)
      run_shards.count_purged(run, size)
    end
    return (profile.owner and TURNED_AWAY or ADMITTED):rep(size)
  end
  run.keep = max(run.keep, profile.timeout == 0 and FOR_EVER or profile.timeout)
  if profile.owner and run.memory and (profile.continues or not is_full) then require('memory').add_owner(run, profile.owner) end
  local results, entries = sift(run, group, profile)
  if entries[1] then enqueue(run, group.lane, profile, entries) end
  if parent and results == ADMITTED then
    -- From here on, a replay of the parent would fetch the same request a second time.
    local lease, data = unpacked(parent)
    lease.continued = true
    call('HSET', P .. 'leases:' .. args.worker, group.parent, pack(lease, data))
  end
  return results
end

local results = {}
for i, group in ipairs(args.groups) do results[i] = admit(group) end
return commit({results = results})

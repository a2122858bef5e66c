--@include push seen memory
-- Queue requests, leaving out duplicates.
--
-- args: groups (see Group in ../entries.py); options (id to JSON); high_water (bytes, or 0 for a
--   share of Redis's memory); and, from an intake, source with the first and last position
--   of these requests, and `returning` if they come from the overflow topic
-- result: {verdicts}, one string a group and one character a request: A for admitted (or purged
--   at once), D for duplicate, F for no room; from an intake, {mark} if some were admitted
--   before, and {} if there is no room

local source, full = args.source, is_past(args.high_water, 1)
if source then
  local marks = call('HMGET', P .. 'marks', source, 'spilling ' .. source)
  if marks[1] and tonumber(marks[1]) >= args.first then return reply({mark = tonumber(marks[1])}) end
  -- A replay must go the way of the first try, whose requests may be in the topic already.
  if full and not args.returning then call('HSET', P .. 'marks', 'spilling ' .. source, '1') end
  if full or marks[2] then return reply({}) end
  call('HSET', P .. 'marks', source, args.last)
end

local stored_options = {}

local function store_options(run, id)
  if id and not stored_options[run.id .. id] then
    stored_options[run.id .. id] = true
    call('HSETNX', P .. 'options:' .. run.id, id, args.options[id])
    store_options(run, base_of(args.options[id]))
  end
end

local function enqueue(run, lane, header, entries, front, delay)
  store_options(run, header:sub(3, 10))
  local _, _, domain = parse_lane(lane)
  count_admitted(run, #entries)
  count_queued(run, domain, #entries)
  hold(run, header, #entries)
  if delay > 0 then push_later(lane, entries, now + delay) else push(lane, entries, front) end
end

local function admit(lane, header, items, once, filtered, timeout, front, delay, continues, parent)
  local parent_lease = parent ~= '' and call('HGET', P .. 'leases:' .. args.worker, parent)
  if parent ~= '' and not parent_lease then return 'A' end -- Another worker runs the parent again.
  local run = load_run(run_of(lane))
  if run and args.returning then run.spilled, run.review = run.spilled - #items, true end
  if not accepts(run) then
    if run and source then count_admitted(run, #items); count_purged(run, #items) end
    return ('A'):rep(#items)
  end
  run.keep = max(run.keep, timeout == 0 and 2 ^ 50 or timeout)
  local flags, _, _, seed_time = struct.unpack('>BBc8d', header)
  local tracked, refused = flags % 2 == TRACKED, full and not continues
  local verdicts, entries, count = {}, {}, 0
  for i, item in ipairs(items) do
    local fingerprint, key = item:sub(1, 10), once[i]
    local bucket = tracked and bucket_of(run, fingerprint)
    local is_replay = key and call('HEXISTS', bucket_of(run, key), key) == 1
    local is_new = tracked and not (is_replay or refused) and remember(run, bucket, fingerprint, '0', 'HSETNX')
    if is_replay then
      verdicts[i] = 'A'
    elseif filtered and not is_new and is_duplicate(run, call('HGET', bucket, fingerprint), seed_time, timeout) then
      verdicts[i] = 'D'
      if source then run.duplicates = run.duplicates + 1 end
    elseif refused then
      verdicts[i] = 'F'
    else
      verdicts[i], count = 'A', count + 1
      entries[count] = header .. item
      if tracked and not is_new then remember(run, bucket, fingerprint, '0') end
      if key then remember(run, bucket_of(run, key), key, run_time(run, now)) end
    end
  end
  if count > 0 then enqueue(run, lane, header, entries, front, delay) end
  if parent_lease and verdicts[1] == 'A' then
    -- From here on, a replay of the parent would fetch the same request a second time.
    local lease, entry = unpacked(parent_lease)
    lease.continued = true
    call('HSET', P .. 'leases:' .. args.worker, parent, pack(lease, entry))
  end
  return table.concat(verdicts)
end

local verdicts = {}
for i, group in ipairs(args.groups) do verdicts[i] = admit(unpack(group)) end
return reply({verdicts = verdicts})

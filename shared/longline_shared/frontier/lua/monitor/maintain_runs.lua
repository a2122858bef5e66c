--@include runs lanes caps
-- Do a bounded part of the slow work that runs need: remove what a closed run left, give parked
-- claims their place back, return unused grants, and forget fingerprints too old to matter.
--
-- args: runs, each {id, horizon (fetches before this time are forgotten; 0 for none), forget}
-- result: each run's copy (false if there is none), with `busy` if there is more to do,
--   `starved` if it needs a grant, and `oldest`, the arrival of its oldest live seed

local steps = 1000

local function purge_lanes(run)
  local domains = P .. 'domains:' .. run.id
  while steps > 0 do
    local domain = call('ZRANGE', domains, '0', '0')[1]
    if not domain then return true end
    local site = P .. 'site:' .. run.id .. ':' .. domain
    local lanes = call('HRANDFIELD', site, 50, 'WITHVALUES')
    for i = 1, #lanes, 2 do
      close_lane(lanes[i], lanes[i + 1])
      call('UNLINK', P .. 'lane:' .. lanes[i])
      call('HDEL', site, lanes[i])
      local track = parse_lane(lanes[i])
      local _, spider = parse_track(track)
      if call('EXISTS', P .. 'ready:' .. track) == 0 then
        call('ZREM', P .. 'tracks:' .. spider, track)
        call('ZREM', P .. 'turns:' .. spider, track)
      end
    end
    if #lanes < 100 then call('ZREM', domains, domain) end
    steps = steps - 1 - #lanes
  end
end

local function purge(run)
  if not purge_lanes(run) then return false end
  for _, name in ipairs({'delayed', 'parked', 'options', 'holds', 'ages', 'caps', 'cookies'}) do
    call('UNLINK', P .. name .. ':' .. run.id)
  end
  call('ZREM', P .. 'alarms', 'run ' .. run.id)
  while run.buckets > 0 and steps > 0 do
    run.buckets, steps = run.buckets - 1, steps - 0.5
    call('DEL', P .. 'seen:' .. run.id .. ':' .. run.buckets)
  end
  return run.buckets == 0
end

local function unpark(run)
  local claims = call('SPOP', P .. 'parked:' .. run.id, max(floor(steps / 2), 1))
  for _, claim in ipairs(claims) do
    local track, budget = claim:match('^(.+) (%S+)$')
    if call('EXISTS', P .. 'lanes:' .. track .. ':' .. budget) == 1 then add_claim(track, budget) end
  end
  steps = steps - 2 * #claims
  if call('EXISTS', P .. 'parked:' .. run.id) == 1 then return false end
  run.capping = nil
  return true
end

local function prune(run, horizon)
  -- One sweep for each half timeout that the horizon has moved.
  if not run.sweep and horizon > (run.horizon or run.opened) + run.keep / 2 then
    run.sweep, run.horizon = 0, horizon
  end
  while run.sweep and steps > 0 do
    local bucket, old = P .. 'seen:' .. run.id .. ':' .. run.sweep, {}
    local fields = call('HGETALL', bucket)
    for i = 1, #fields, 2 do
      local time = math.abs(fields[i + 1])
      if time > 0 and run.opened + time < run.horizon then old[#old + 1] = fields[i] end
    end
    if old[1] then run.seen = run.seen - call('HDEL', bucket, unpack(old)) end
    run.sweep, steps = run.sweep + 1 < run.buckets and run.sweep + 1 or nil, steps - 10
  end
  return not run.sweep
end

local function tend(run, horizon)
  if not accepts(run) then return purge(run) end
  if run.max_pages > 0 and run.queued == 0 then run.returned = run.returned + max(places_left(run), 0) end
  local can_go = run.state == 'open' and places_left(run) > 0
  return (not can_go or unpark(run)) and prune(run, horizon)
end

local result = {}
for i, wanted in ipairs(args.runs) do
  local run = load_run(wanted[1])
  result[i] = false
  if run then
    if wanted[3] then run.state = 'closed' end
    local done = tend(run, wanted[2])
    result[i] = unpacked(pack(run))
    result[i].busy, result[i].starved = not done, run.queued > 0 and places_left(run) <= 0
    result[i].oldest = tonumber(call('ZRANGE', P .. 'ages:' .. run.id, '0', '0', 'WITHSCORES')[2])
    if done and wanted[3] then
      pending = pending - (run.admitted - run.ended)
      call('DEL', P .. 'run:' .. run.id)
      runs[run.id] = false
    end
  end
end
return reply(result)

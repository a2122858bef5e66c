-- Home shard. Say what series keep, without sending their records.
--
-- args: names
-- result: a SeriesSummary (see ../../../status/standing.py) for each that has a schedule or a memory

local function latest_in(index, name)
  local member = call('ZRANGEBYLEX', P .. index, '[' .. name, '(' .. name .. '~', 'LIMIT', 0, 1)[1]
  return member and member:sub(#name + 1)
end

local found = {}
for _, name in ipairs(args.names) do
  local own = read_record(P .. 'series:' .. name)
  if own and (own.schedule or own.memory) then
    local live = latest_in('index', name)
    found[#found + 1] = {
      name = name, live = live, archived = not live and latest_in('archive', name) or nil,
      next = own.schedule and own.schedule.next, is_paused = own.schedule and own.schedule.is_paused,
      pages = own.memory and own.memory.pages,
    }
  end
end
return commit(found)

--@include crawls
-- Home shard. Make an action's change, queue the job that answers it, and move the mark.
--
-- args: cursor; mark; runs, with their new state and its reason; rule ({field, value}, where an
--   empty value removes it); command and earlier (the runs that earlier calls changed for it),
--   unless this is not the action's last call
-- result: the records of the runs that changed, or false if the cursor is stale

if args.cursor and is_stale(args.cursor) then return reply(false) end

local changed, ids = {}, {}
for _, id in ipairs(args.runs) do
  local crawl = load_crawl(id)
  if crawl and set_state(crawl, args.state, args.reason) then
    changed[#changed + 1], ids[#ids + 1] = crawl, id
  end
end
if args.rule and args.rule.value == '' then
  call('HDEL', P .. 'rules', args.rule.field)
elseif args.rule then
  call('HSET', P .. 'rules', args.rule.field, args.rule.value)
end
if args.command then
  for _, id in ipairs(args.earlier) do ids[#ids + 1] = id end
  add_job(pack({kind = 'action', command = args.command, runs = ids}))
  advance(args.cursor, args.position)
end
return reply(changed)

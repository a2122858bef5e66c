--@include runs
-- Change a run's cookie jars, then read some.
--
-- args: changes, each {run, jar, {cookie's name to its value, or to '' to remove it}};
--   reads, each {run, jar}
-- result: each jar that was asked for, or '' for an empty one

local MAX_COOKIES = 180

for _, change in ipairs(args.changes) do
  local run = load_run(change[1])
  if accepts(run) then
    local key = P .. 'cookies:' .. run.id
    local stored = call('HGET', key, change[2])
    local jar, size = stored and unpacked(stored) or {}, 0
    for _ in pairs(jar) do size = size + 1 end
    for name, cookie in pairs(change[3]) do
      if cookie == '' then
        jar[name] = nil
      elseif jar[name] or size < MAX_COOKIES then
        jar[name], size = cookie, size + (jar[name] and 0 or 1)
      end
    end
    call('HSET', key, change[2], pack(jar))
    run.cookies = true
  end
end

local jars = {}
for i, wanted in ipairs(args.reads) do
  jars[i] = call('HGET', P .. 'cookies:' .. wanted[1], wanted[2]) or ''
end
return reply(jars)

-- Change a run's cookie jars, then read some.
--
-- args: changes, each {run, jar, cookies (a name to its value, or to '' to remove it)};
--   reads, each {run, jar}
-- result: each jar that was asked for, or '' for an empty one

local run_shards = require('run_shards')

local MAX_COOKIES = 180

for _, change in ipairs(args.changes) do
  local run = run_shards.load(change.run)
  if run_shards.accepts(run) then
    local key = P .. 'cookies:' .. run.id
    local stored = call('HGET', key, change.jar)
    local jar, size = stored and unpacked(stored) or {}, 0
    for _ in pairs(jar) do size = size + 1 end
    for name, cookie in pairs(change.cookies) do
      if cookie == '' then
        jar[name] = nil
      elseif jar[name] or size < MAX_COOKIES then
        jar[name], size = cookie, size + (jar[name] and 0 or 1)
      end
    end
    call('HSET', key, change.jar, pack(jar))
    run.cookies = true
  end
end

local jars = {}
for i, wanted in ipairs(args.reads) do
  jars[i] = call('HGET', P .. 'cookies:' .. wanted.run, wanted.jar) or ''
end
return commit(jars)

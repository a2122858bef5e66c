-- What the cluster knows of each origin. robots.lua and health.lua describe the record's fields.

local cache = require('cache')
local origins = {}

local SHORTEST_MEMORY = 5000
local loaded, changed = {}, {}

function origins.load(name)
  loaded[name] = loaded[name] or read_record(P .. 'origin:' .. name) or {}
  return loaded[name]
end

function origins.change(name)
  changed[name] = origins.load(name)
  return changed[name]
end

on_commit(function()
  for name, origin in pairs(changed) do
    origin.memory = args.policy and args.policy.origin_memory or origin.memory or SHORTEST_MEMORY
    -- A trouble must outlast the wait for its next probe, and is the last thing to give way.
    local trouble = origin.trouble or origin.robots_trouble
    local from = trouble and max(trouble.next, now) + origin.memory / 4 or now
    cache.save_origin(name, origin, floor(from + origin.memory))
  end
end)

return origins

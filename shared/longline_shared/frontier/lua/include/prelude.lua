-- Opens every script. KEYS[1] is the shard's key prefix and ARGV[1] the arguments, as MessagePack.
-- Times are milliseconds on Redis's clock. The keys are described in ../../store.py.

local call, pack, unpacked = redis.call, cmsgpack.pack, cmsgpack.unpack
local min, max, floor = math.min, math.max, math.floor
local P = KEYS[1]
local args = unpacked(ARGV[1])
local clock = call('TIME')
local now = clock[1] * 1000 + floor(clock[2] / 1000)

-- An include keeps what it changes in Lua, and writes it once, when the script replies.
local savers = {}

local function reply(result)
  for i = #savers, 1, -1 do savers[i]() end
  return pack(result)
end

local function read_record(key)
  local stored = call('GET', key)
  return stored and unpacked(stored)
end

-- Ask the Redis monitor to review a run.
local function ping(run_id)
  if call('ZADD', P .. 'due', 'LT', 'CH', now, run_id) == 1 then
    call('PUBLISH', 'longline:monitors', P)
  end
end

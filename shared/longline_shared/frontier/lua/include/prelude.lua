-- Opens every script. KEYS[1] is the shard's key prefix and ARGV[1] the arguments, as MessagePack.
-- Times are milliseconds on Redis's clock. ../../store.py describes the keys and their invariants,
-- and ../../scripts.py supplies `require` and the constants that no Lua file defines.

local call, pack, unpacked = redis.call, cmsgpack.pack, cmsgpack.unpack
local min, max, floor = math.min, math.max, math.floor
local P = KEYS[1]
local args = unpacked(ARGV[1])
local clock = call('TIME')
local now = clock[1] * 1000 + floor(clock[2] / 1000)

-- A table of `compute`'s results, each made when its key is first looked up.
local function memo(compute)
  return setmetatable({}, {__index = function(results, key)
    local result = compute(key)
    results[key] = result
    return result
  end})
end

-- Numbers as text. Redis formats a number anew for each command, which costs as much as a small one.
local digits = memo(function(number)
  return string.format(number % 1 == 0 and math.abs(number) < 2 ^ 53 and '%d' or '%.17g', number)
end)

-- An include keeps what it changes in Lua, and writes it once, when the script commits.
local savers = {}

local function on_commit(save)
  savers[#savers + 1] = save
end

local function commit(result)
  for i = #savers, 1, -1 do savers[i]() end
  return pack(result)
end

local function read_record(key)
  local stored = call('GET', key)
  return stored and unpacked(stored)
end

-- Several records, each or false, in one command.
local function read_records(keys)
  local records = keys[1] and call('MGET', unpack(keys)) or {}
  for i = 1, #records do records[i] = records[i] and unpacked(records[i]) end
  return records
end

-- The lowest score of a sorted set, or infinity if it is empty.
local function first_score(key)
  return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]) or math.huge
end

local function request_review(run_id)
  if call('ZADD', P .. 'due', 'LT', 'CH', now, run_id) == 1 then call('PUBLISH', MONITORS_CHANNEL, P) end
end

-- One step on a table, which is a sorted set of names by when they expire, and a
-- hash of their values. The clock is the store's, so replicas need not agree.
local ages, values = KEYS[1], KEYS[2]
local step, name, value = ARGV[1], ARGV[2], ARGV[3]
local lifetimeMs, capacity, evicts = tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6] == "1"
local clock = redis.call("TIME")
local now = clock[1] * 1000000 + clock[2]

local function remove(entry)
  redis.call("ZREM", ages, entry)
  redis.call("HDEL", values, entry)
end

local function write(text)
  -- An entry that lasts is dated a century ahead, which keeps the order.
  local lasts = lifetimeMs > 0 and lifetimeMs or 3e12
  redis.call("ZADD", ages, string.format("%.0f", now + lasts * 1000), name)
  redis.call("HSET", values, name, text)
  redis.call("PEXPIRE", ages, string.format("%.0f", lasts))
  redis.call("PEXPIRE", values, string.format("%.0f", lasts))
end

for _, entry in ipairs(redis.call("ZRANGEBYSCORE", ages, "-inf", string.format("%.0f", now))) do
  remove(entry)
end

if step == "list" then
  local entries = {}
  for _, entry in ipairs(redis.call("ZRANGE", ages, 0, -1)) do
    table.insert(entries, entry)
    table.insert(entries, redis.call("HGET", values, entry) or "")
  end
  return entries
end

local found = redis.call("HGET", values, name)
local outcome = found and "present" or "absent"
if step == "renew" and found then
  write(found)
elseif step == "take" then
  remove(name)
elseif step == "drop" then
  redis.call("DEL", ages, values)
elseif step == "put" then
  local full = not found and capacity > 0 and redis.call("ZCARD", ages) >= capacity
  if full and not evicts then
    outcome = "full"
  else
    if full then
      remove(redis.call("ZRANGE", ages, 0, 0)[1])
    end
    write(value)
  end
end
return { outcome, found or "", tostring(redis.call("ZCARD", ages)) }

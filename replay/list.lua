-- Notes in the index KEYS[1] that the partition ARGV[1] has a claim with the epoch ARGV[2], and returns zero.
-- But if the partition may have been removed at that epoch or a later one, it returns that one.
local index, name, epoch, keptRemovals = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local FLOOR, TRIM_EVERY = '', 256

-- Keeps the removed partitions with the highest epochs, and has the floor stand for the others.
local function trim(floor)
  local fields, removed = redis.call('HGETALL', index), {}
  for i = 1, #fields, 2 do
    local value = tonumber(fields[i + 1])
    if value < 0 and fields[i] ~= FLOOR then
      removed[#removed + 1] = {name = fields[i], value = value}
    end
  end
  table.sort(removed, function(a, b) return a.value < b.value end)
  for i = keptRemovals + 1, #removed do
    floor = math.min(floor, removed[i].value)
    redis.call('HDEL', index, removed[i].name)
  end
  redis.call('HSET', index, FLOOR, floor)
end

-- Starting with a delete, here of nothing, gets the script through while Redis is out of memory.
redis.call('HDEL', index, '\0')
local known = redis.call('HMGET', index, name, FLOOR)
local floor = tonumber(known[2]) or 0
local value = tonumber(known[1]) or floor
if -value >= epoch then
  return -value
end

-- It writes even what is there already, so that there is always a change for a replica to confirm.
local isNew = redis.call('HSET', index, name, math.max(value, epoch)) == 1
if isNew and redis.call('HLEN', index) % TRIM_EVERY == 0 then
  trim(floor)
end
return 0

-- Notes in the index KEYS[1] that the partition ARGV[1] was removed at the epoch ARGV[2], unless it has a later claim.
-- Starting with a delete, here of nothing, gets the script through while Redis is out of memory.
redis.call('HDEL', KEYS[1], '\0')
if tonumber(redis.call('HGET', KEYS[1], ARGV[1])) == tonumber(ARGV[2]) then
  redis.call('HSET', KEYS[1], ARGV[1], '-' .. ARGV[2])
end
return 0

-- Makes the holder of the token ARGV[1] the owner of the fence KEYS[1], and returns its epoch.
local fence = redis.call('HMGET', KEYS[1], 'epoch', 'token', 'seq')
local epoch, seq = tonumber(fence[1]) or 0, fence[3]
if fence[2] ~= ARGV[1] then
  epoch, seq = epoch + 1, 0
end
-- Starting with a delete lets a worker start, and work off its backlog, while Redis is out of memory.
redis.call('DEL', KEYS[1])
redis.call('HSET', KEYS[1], 'epoch', epoch, 'token', ARGV[1], 'seq', seq)
return epoch

-- Makes the holder of the token ARGV[1] the owner of the fence KEYS[1], and returns its epoch, which is above ARGV[2].
local fence = redis.call('HMGET', KEYS[1], 'epoch', 'token', 'seq')
local epoch, seq = tonumber(fence[1]) or 0, fence[3]
local removedAt = tonumber(ARGV[2])
if fence[2] ~= ARGV[1] or epoch <= removedAt then
  -- No less than the time, so that a later claim is higher even if Redis has lost the earlier.
  local now = redis.call('TIME')
  epoch, seq = math.max(epoch + 1, removedAt + 1, now[1] * 1000 + math.floor(now[2] / 1000)), 0
end

-- Starting with a delete lets a worker start, and work off its backlog, while Redis is out of memory.
-- It deletes nothing: while its slot migrates, a key that a script has removed is out of that script's reach.
redis.call('HDEL', KEYS[1], '')
redis.call('HSET', KEYS[1], 'epoch', epoch, 'token', ARGV[1], 'seq', seq)

-- An earlier owner may have left the pieces of an unfinished write.
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  if string.find(field, ':') then
    redis.call('HDEL', KEYS[1], field)
  end
end
return epoch

-- Deletes the fence KEYS[1] if it is that of the token ARGV[1].
if redis.call('HGET', KEYS[1], 'token') == ARGV[1] then
  return redis.call('DEL', KEYS[1])
end
return redis.call('HDEL', KEYS[1], '') -- a write that changes nothing, and that a former master refuses

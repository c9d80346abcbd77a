-- A heartbeat, and optionally a compare-and-set of the view KEYS[1]. KEYS[2] has each member's last beat.
-- ARGV is: the member, the token of the view that it knows, and for a change:
-- the new token, the members of the new view on a line each, whether it is disposable, and that view in parts.
-- Returns the time, the token, the view unless the member has that one, and the members with their last beats.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Starting with a delete lets the group go on while Redis is out of memory.
if ARGV[1] ~= '' then
  redis.call('HDEL', KEYS[1], 'none')
  redis.call('ZADD', KEYS[2], 'XX', now, ARGV[1])
end

local token, view = redis.call('HGET', KEYS[1], 'token') or '', ''
if token ~= ARGV[2] then
  view = redis.call('HGET', KEYS[1], 'view') or ''
elseif ARGV[3] then
  token = ARGV[3]
  redis.call('HSET', KEYS[1], 'token', token, 'view', table.concat(ARGV, '', 6))
  -- Only a view with no members expires. For a user who lacks the right to either command, none does.
  local mayExpire = ARGV[4] == '' or redis.call('ZCARD', KEYS[2]) == 0
  if mayExpire and type(redis.pcall('PERSIST', KEYS[1])) == 'number' and ARGV[5] == '1' then
    redis.pcall('EXPIRE', KEYS[1], 60)
  end
  local members = {}
  for member in string.gmatch(ARGV[4], '%d+') do
    members[member] = true
    redis.call('ZADD', KEYS[2], 'NX', now, member)
  end
  -- Each worker notes beside the view where it is subscribed.
  for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
    local worker = string.match(field, '^listens:(%d+)$')
    if worker and not members[worker] then
      redis.call('HDEL', KEYS[1], field)
    end
  end
  for _, member in ipairs(redis.call('ZRANGE', KEYS[2], 0, -1)) do
    if not members[member] then
      redis.call('ZREM', KEYS[2], member)
    end
  end
  if not next(members) then
    -- The beats are gone, and while their slot migrates, that puts them out of this script's reach.
    return {now, token, view, {}}
  end
end
return {now, token, view, redis.call('ZRANGE', KEYS[2], 0, -1, 'WITHSCORES')}

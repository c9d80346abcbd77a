-- Applies a Write to the entries KEYS[2], if the fence KEYS[1] admits it, as fence.go does.
-- ARGV is: epoch, token, seq, restore, clear, the number of deletes, their keys, and the puts in pairs.
local APPLIED, FENCED, ROLLED_BACK = 0, 1, 2
local epoch, token, seq, restore, clear = tonumber(ARGV[1]), ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1', ARGV[5] == '1'
local lastDelete = 6 + tonumber(ARGV[6])

local fence = redis.call('HMGET', KEYS[1], 'epoch', 'token', 'seq')
local storedEpoch, storedSeq = tonumber(fence[1]) or 0, tonumber(fence[3]) or 0
local ours = token == fence[2] and epoch == storedEpoch

if ours and seq <= storedSeq then
  -- WAIT covers only what this connection has written, so a resend must write too.
  redis.call('HDEL', KEYS[1], 'seq')
  redis.call('HSET', KEYS[1], 'seq', fence[3])
  return APPLIED
elseif not (ours and seq == storedSeq + 1 or restore and (ours or epoch > storedEpoch)) then
  return (ours or epoch > storedEpoch) and ROLLED_BACK or FENCED
end

local function inChunks(command, first, last)
  for i = first, last, 1000 do -- unpack fails at 8,000 values
    redis.call(command, KEYS[2], unpack(ARGV, i, math.min(i + 999, last)))
  end
end

-- Out of memory, Redis refuses a script whose first write allocates, and runs any
-- other to its end. So a write that frees nothing waits, and none is applied in part.
if clear then
  redis.call('DEL', KEYS[2])
end
inChunks('HDEL', 7, lastDelete)
if restore then
  redis.call('DEL', KEYS[1])
end
inChunks('HSET', lastDelete + 1, #ARGV)
redis.call('HSET', KEYS[1], 'epoch', ARGV[1], 'token', token, 'seq', ARGV[3])
return APPLIED

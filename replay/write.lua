-- Takes one request of a Write to the entries KEYS[2], if the fence KEYS[1] admits it, as fence.go does.
--
-- The keys to delete, and then the keys and values to put, come as pieces (see redis_pieces.go). The last
-- request of a write applies it. Any before that only stage their pieces, in fields 'UPLOAD:N' of the fence.
local APPLIED, FENCED, ROLLED_BACK, STAGED, PIECES_LOST, CLAIMED = 0, 1, 2, 3, 4, 5
local fenceKey, entriesKey = KEYS[1], KEYS[2]
local epoch, token, seq = tonumber(ARGV[1]), ARGV[2], tonumber(ARGV[3])
local restore, clear, deletes = ARGV[4] == '1', ARGV[5] == '1', tonumber(ARGV[6])
-- upload names this try of the write, and staged counts the pieces of its earlier requests.
local upload, staged, isLast = ARGV[7], tonumber(ARGV[8]), ARGV[9] == '1'
-- kinds has a letter for each piece of the write. This request's pieces follow the header.
local kinds, HEADER = ARGV[10], 10

-- A write command that changes nothing. A replica refuses it. And out of memory, Redis refuses
-- a script whose first write allocates, but runs any other to its end.
local function deleteNothing()
  redis.call('HDEL', fenceKey, '')
end

local function stagedField(n)
  return upload .. ':' .. n
end

local function dropStaged(exceptUpload)
  for _, field in ipairs(redis.call('HKEYS', fenceKey)) do
    local owner = string.match(field, '^(.*):')
    if owner and owner ~= exceptUpload then
      redis.call('HDEL', fenceKey, field)
    end
  end
end

-- Returns the strings in all the pieces, or nil if a staged one has been dropped.
local function assemble()
  local strings, count, parts = {}, 0, {}
  for n = 1, #kinds do
    local kind, piece = string.sub(kinds, n, n), nil
    if n <= staged then
      piece = redis.call('HGET', fenceKey, stagedField(n))
    else
      piece = ARGV[HEADER + n - staged]
    end
    if not piece then
      return nil
    elseif kind == 'p' and n == 1 then
      strings = cmsgpack.unpack(piece)
      count = #strings
    elseif kind == 'p' then
      local packed = cmsgpack.unpack(piece)
      for i = 1, #packed do
        strings[count + i] = packed[i]
      end
      count = count + #packed
    elseif kind == '+' then
      parts[#parts + 1] = piece
    else
      if #parts > 0 then
        parts[#parts + 1] = piece
        piece, parts = table.concat(parts), {}
      end
      count = count + 1
      strings[count] = piece
    end
  end
  return strings
end

local function inChunks(command, strings, first, last)
  for i = first, last, 1000 do -- unpack fails at 8,000 values
    redis.call(command, entriesKey, unpack(strings, i, math.min(i + 999, last)))
  end
end

local function apply(strings)
  if clear and #strings == deletes then
    redis.call('DEL', entriesKey)
  elseif clear or deletes > 0 then
    -- While its slot migrates, a hash that has become empty is out of this script's reach.
    -- So a placeholder, the empty key, keeps it in being until the last command.
    local doomed = clear and redis.call('HKEYS', entriesKey) or strings
    redis.call('HSET', entriesKey, '', '')
    inChunks('HDEL', doomed, 1, clear and #doomed or deletes)
    inChunks('HSET', strings, deletes + 1, #strings)
    redis.call('HDEL', entriesKey, '')
  else
    inChunks('HSET', strings, 1, #strings)
  end
end

local fence = redis.call('HMGET', fenceKey, 'epoch', 'token', 'seq')
local storedEpoch, storedSeq = tonumber(fence[1]) or 0, tonumber(fence[3]) or 0
local ours = token == fence[2] and epoch == storedEpoch

if ours and seq <= storedSeq then
  -- WAIT covers only what this connection has written, so a resend must write too.
  deleteNothing()
  redis.call('HSET', fenceKey, 'seq', fence[3])
  return APPLIED
elseif not (ours and seq == storedSeq + 1 or restore and (ours or epoch > storedEpoch)) then
  deleteNothing() -- a former master is behind, and must give no verdict
  return (ours or epoch > storedEpoch) and ROLLED_BACK or FENCED
elseif not fence[1] then
  -- Redis has lost the fence, or it was removed. The writer asks the index which, once its claim is back.
  deleteNothing()
  redis.call('HSET', fenceKey, 'epoch', ARGV[1], 'token', token, 'seq', 0)
  return CLAIMED
end

-- Out of memory, a write that frees something goes through, any other waits, and none is applied in part.
if restore or clear or deletes > 0 then
  deleteNothing()
end
if staged > 0 or not isLast then
  local reply = redis.pcall('HSET', fenceKey, stagedField(0), '')
  if type(reply) == 'table' and reply.err then
    dropStaged() -- a write that waits must not keep the memory that it waits for
    return reply
  end
end

if not isLast then
  if staged == 0 then
    dropStaged(upload)
  end
  for i = 1, #ARGV - HEADER do
    redis.call('HSET', fenceKey, stagedField(staged + i), ARGV[HEADER + i])
  end
  return STAGED
end

local strings = assemble()
if not strings then
  return PIECES_LOST
end
apply(strings)
redis.call('HSET', fenceKey, 'epoch', ARGV[1], 'token', token, 'seq', ARGV[3])
if redis.call('HLEN', fenceKey) > 3 then
  dropStaged()
end
return APPLIED

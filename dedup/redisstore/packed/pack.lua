-- Follows shard.lua, in the scripts that write a packed mark.

-- Adds scores and members, in rising order of score, to a set.
local function fill(key, entries)
  if #entries > 0 then
    redis.call('ZADD', key, unpack(entries))
    redis.call('EXPIREAT', key, entries[#entries - 1])
  end
end

-- Splits the next set in turn. Both halves are written afresh, so that one which had
-- outgrown the compact encoding gets it back.
local function split(now)
  local from = KEYS[2] .. ':' .. (sets - round)
  local live = redis.call('ZRANGEBYSCORE', from, '(' .. now, '+inf', 'WITHSCORES')
  local staying, moving = {}, {}
  for i = 1, #live, 2 do
    local half = hash(live[i]) % (round * 2) < round and staying or moving
    half[#half + 1] = live[i + 1]
    half[#half + 1] = live[i]
  end
  redis.call('DEL', from)
  fill(from, staying)
  fill(KEYS[2] .. ':' .. sets, moving)
  if counted then
    redis.call('SET', KEYS[2], sets + 1, 'KEEPTTL')
  else
    redis.call('SET', KEYS[2], 2, 'EXAT', live[#live] + 1)
  end
end

-- Marks the record done for a retention, of which plain is as a key. Both are in ms.
local function pack(retention, plain)
  local ms = clock()
  local now, expiry = math.floor(ms / 1000), math.ceil((ms + retention) / 1000)
  -- This comes first: a full Redis lets a script add data once it has written.
  redis.call('ZREMRANGEBYSCORE', set, '-inf', now)
  if counted then -- It must outlive the sets.
    redis.call('EXPIREAT', KEYS[2], expiry + 1, 'GT')
  end
  redis.call('ZADD', set, expiry, member)
  local size = redis.call('ZCARD', set)
  if size == 1 then
    redis.call('EXPIREAT', set, expiry)
  else
    redis.call('EXPIREAT', set, expiry, 'GT')
  end
  if size > 100 then -- Redis keeps a set compact up to 128 members.
    split(now)
  end
  redis.call('SET', KEYS[1], '1', 'PX', plain)
end

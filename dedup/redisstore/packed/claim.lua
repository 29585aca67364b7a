-- Follows shard.lua. ARGV[2], ARGV[3]: a claim and its TTL in ms. Replies as SET NX GET.
if left() then
  return done()
end
local reply = redis.pcall('SET', KEYS[1], ARGV[2], 'NX', 'GET', 'PX', ARGV[3])
if type(reply) == 'table' and reply.err and used() then
  -- Only marks drop expired members, and a full Redis gets none. So each claim that it
  -- refuses makes some room.
  local now = math.floor(clock() / 1000)
  for i = 1, math.min(sets, 64) do
    redis.call('ZREMRANGEBYSCORE', KEYS[2] .. ':' .. (index + i) % sets, '-inf', now)
  end
end
return reply

-- KEYS[1]: a record. ARGV: a done value and its TTL in ms. Returns OK.
-- PEXPIRE comes first: it gives WAIT a write to count, and a full Redis lets a
-- script SET once it has written.
redis.call('PEXPIRE', KEYS[1], ARGV[2])
local value = redis.call('GET', KEYS[1])
if not value or string.sub(value, 1, 3) ~= 'd1 ' then
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
return redis.status_reply('OK')

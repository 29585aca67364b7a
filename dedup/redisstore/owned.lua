-- KEYS[1]: a record. ARGV: how the owner's claim begins, a TTL in ms, and for a
-- release the new value. Returns 1, or 0 if the record is not that owner's claim.
local value = redis.call('GET', KEYS[1])
if not value or string.sub(value, 1, #ARGV[1]) ~= ARGV[1] then
  return 0
end
redis.call('PEXPIRE', KEYS[1], ARGV[2])
if ARGV[3] then
  redis.call('SET', KEYS[1], ARGV[3], 'PX', ARGV[2])
end
return 1

-- KEYS[1]: the lock. ARGV: how the owner's value begins, and the new lease in
-- ms, or 0 to release. Returns 1, or 0 if the owner does not hold the lock.
local value = redis.call('GET', KEYS[1])
if not value or string.sub(value, 1, #ARGV[1]) ~= ARGV[1] then
  return 0
end
if ARGV[2] ~= '0' then
  return redis.call('PEXPIRE', KEYS[1], ARGV[2])
end
redis.call('DEL', KEYS[1])
redis.pcall('PUBLISH', KEYS[1], '') -- An ACL may deny it. Waiters then poll.
return 1

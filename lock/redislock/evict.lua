-- KEYS[1]: the lock. ARGV[1]: a fencing token.
-- Deletes the lock and returns 1 if it is held with that token, else returns 0.
local value = redis.call('GET', KEYS[1])
if not value or string.match(value, '^l1 %S+ (%d+) ') ~= ARGV[1] then
  return 0
end
redis.call('DEL', KEYS[1])
redis.pcall('PUBLISH', KEYS[1], '') -- An ACL may deny it. Waiters then poll.
return 1

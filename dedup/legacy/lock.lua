-- KEYS: the old lock. ARGV: "take", "renew" or "release"; the owner; the lease in ms.
-- Replies 1 if the owner had the lock or has taken it, else 0. Another's lock can be of any type.
local ours = redis.pcall('GET', KEYS[1]) == ARGV[2]
if ours and ARGV[1] == 'release' then
  return redis.call('DEL', KEYS[1])
elseif ours then
  return redis.call('PEXPIRE', KEYS[1], ARGV[3])
elseif ARGV[1] == 'take' and redis.call('SET', KEYS[1], ARGV[2], 'NX', 'PX', ARGV[3]) then
  return 1
end
return 0

-- KEYS: the lock, and its group's token counter. ARGV: owner, holder, lease in ms.
-- Returns the fencing token, or 0 if another owner holds the lock.
local value = redis.call('GET', KEYS[1])
if value then
  local owner, token = string.match(value, '^l1 (%S+) (%d+) ')
  if not owner then
    return redis.error_reply('ERR unreadable lock: upgrade if a newer release wrote it, else delete the key')
  elseif owner ~= ARGV[1] then
    return 0
  end
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
  return tonumber(token)
end
-- The clock is a floor, so that tokens go on rising if the counter is lost.
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local token = math.max(now, tonumber(redis.call('GET', KEYS[2]) or '0') + 1)
local digits = string.format('%.0f', token)
redis.call('SET', KEYS[2], digits)
local since = string.format('%.0f', math.floor(now / 1000))
redis.call('SET', KEYS[1], 'l1 ' .. ARGV[1] .. ' ' .. digits .. ' ' .. since .. ' ' .. ARGV[2], 'PX', ARGV[3])
return token

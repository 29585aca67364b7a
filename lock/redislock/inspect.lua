-- KEYS[1]: the lock. Returns {value, PTTL, the time in ms}, or {} if it is free.
local value = redis.call('GET', KEYS[1])
if not value then
  return {}
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
return {value, tostring(redis.call('PTTL', KEYS[1])), string.format('%.0f', now)}

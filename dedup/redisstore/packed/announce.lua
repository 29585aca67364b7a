-- KEYS[1]: a notice. ARGV[1]: how long it is to last at least, in ms.
-- Returns 1 if it was there, else 0.
local ttl = redis.call('PTTL', KEYS[1])
local longer = math.max(ttl, tonumber(ARGV[1]))
redis.call('PEXPIRE', KEYS[1], longer) -- A full Redis lets a script SET once it has written.
redis.call('SET', KEYS[1], '1', 'PX', longer)
return ttl > 0 and 1 or 0

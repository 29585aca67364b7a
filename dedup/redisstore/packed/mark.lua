-- Follows pack.lua. ARGV[2], ARGV[3]: the retention, and the plain key's TTL, in ms.
pack(ARGV[2], ARGV[3])
return redis.status_reply('OK')

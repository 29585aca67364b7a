-- Follows pack.lua. ARGV[2] to ARGV[5]: the value expected ('' for none), the new value
-- ('' deletes), its TTL in ms, and the plain key's TTL if it is to be packed, else 0.
-- Returns 1 if the record now has the new value, else 0.
local packed = left()
local value = packed and done() or redis.call('GET', KEYS[1]) or ''
if value ~= ARGV[2] and value ~= ARGV[3] then -- It is the new one if this script was sent twice.
  return 0
elseif ARGV[5] ~= '0' then
  pack(ARGV[4], ARGV[5])
  return 1
elseif packed then
  redis.call('ZREM', set, member)
end
if ARGV[3] == '' then
  redis.call('DEL', KEYS[1])
  return 1
end
-- A full Redis lets a script SET once it has written. New claims are refused.
if value ~= '' or string.sub(ARGV[3], 1, 1) ~= 'h' then
  redis.call('PEXPIRE', KEYS[1], ARGV[4])
end
redis.call('SET', KEYS[1], ARGV[3], 'PX', ARGV[4])
return 1

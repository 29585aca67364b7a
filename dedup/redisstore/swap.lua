-- KEYS[1]: a record. ARGV: the value expected ('' for none), the new value (''
-- deletes), its TTL in ms, and the highest PTTL at which to go ahead (-1 for any).
-- Returns 1 if the record now has the new value, else 0.
local value = redis.call('GET', KEYS[1]) or ''
if value ~= ARGV[2] then -- They are equal if this script was sent twice.
  local highest = tonumber(ARGV[4])
  if value ~= ARGV[1] or (highest >= 0 and redis.call('PTTL', KEYS[1]) > highest) then
    return 0
  end
end
if ARGV[2] == '' then
  redis.call('DEL', KEYS[1])
  return 1
end
-- A full Redis lets a script SET once it has written. New claims are refused.
if value ~= '' or string.sub(ARGV[2], 1, 1) ~= 'h' then
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return 1

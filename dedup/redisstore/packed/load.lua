-- Follows shard.lua. Replies as ../load.lua.
local ms, plain = left(), redis.call('PTTL', KEYS[1])
if ms and done() == '1' then
  return {'1', redis.call('GET', KEYS[1]) == '1' and math.max(ms, plain) or ms}
end
return {redis.call('GET', KEYS[1]) or '', plain}

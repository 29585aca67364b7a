-- KEYS[1]: a record. Returns {value, PTTL}; the PTTL is -2 if there is none.
-- As a script it runs on the primary, whatever the client does with reads.
return {redis.call('GET', KEYS[1]) or '', redis.call('PTTL', KEYS[1])}

-- The start of every script for packed marks. docs/format.md describes the keys.
-- KEYS: a record, its shard's counter, and a key of that slot that never exists. Because
-- of that one, a Cluster refuses the script while the slot migrates, when some of the
-- shard's sets may be on the other node. ARGV[1]: the record's member.
local member = ARGV[1]
local counted = redis.call('GET', KEYS[2]) -- A shard has no counter until its first split.
local sets = tonumber(counted or 1)

local function hash(m)
  local a, b, c, d = string.byte(m, 1, 4)
  return ((a * 256 + b) * 256 + c) * 256 + d
end

-- Linear hashing: of the first `round` sets, those below sets - round have been split.
local round = 1
while round * 2 <= sets do
  round = round * 2
end
local index = hash(member) % (round * 2)
if index >= sets then
  index = index % round
end
local set = KEYS[2] .. ':' .. index

local function clock()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Where nothing is packed, the ACL need not allow the commands for sets.
local function used()
  return counted or redis.call('PTTL', set) > 0
end

-- Returns the milliseconds that are left of the packed mark, or nil if there is none.
local function left()
  local expiry = used() and redis.call('ZSCORE', set, member)
  local ms = expiry and expiry * 1000 - clock()
  return ms and ms > 0 and ms or nil
end

-- Returns the value of a record that has a packed mark. One that kept something wins.
local function done()
  local value = redis.call('GET', KEYS[1])
  return value and string.sub(value, 1, 3) == 'd1 ' and value or '1'
end

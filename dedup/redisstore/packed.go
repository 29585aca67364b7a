package redisstore

import (
	"crypto/sha256"
	"embed"

	"github.com/onceward/onceward/internal/redisconn"
)

// A packed mark is a member of a small sorted set in its record's hash slot, scored
// by its expiry. docs/format.md describes the keys.
const (
	memberSize = 16
	// unusedSuffix makes of a counter's key one that never exists. See shard.lua.
	unusedSuffix = ":"
)

//go:embed packed
var packedSources embed.FS

var (
	packedClaimScript = packedScript("shard", "claim")
	packedLoadScript  = packedScript("shard", "load")
	packedMarkScript  = packedScript("shard", "pack", "mark")
	packedSwapScript  = packedScript("shard", "pack", "swap")
	announceScript    = packedScript("announce")
)

func packedScript(parts ...string) *redisconn.Script {
	var source []byte
	for _, part := range parts {
		text, err := packedSources.ReadFile("packed/" + part + ".lua")
		if err != nil {
			panic(err) // The files are compiled in.
		}
		source = append(source, text...)
	}
	return redisconn.NewScript(string(source))
}

// packedKeys returns the keys of a packed script, and the record's member.
func packedKeys(key string) (keys []string, member string) {
	unused := redisconn.PackedKey + redisconn.Tag(redisconn.Slot(key)) + unusedSuffix
	sum := sha256.Sum256([]byte(key))
	return []string{key, unused[:len(unused)-len(unusedSuffix)], unused}, string(sum[:memberSize])
}

package redisconn

import (
	"strconv"
	"strings"
	"sync"
)

// Slots is the number of hash slots in a Redis Cluster.
const Slots = 16384

// Slot returns the key's hash slot, by the rule of the Cluster specification: a
// CRC-16 of what is between the first pair of braces, or else of the whole key.
func Slot(key string) int {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % Slots)
}

// Tag returns a hash tag, with its braces, that puts a key in the slot. It is the
// lowest decimal number that does, and is stored format.
func Tag(slot int) string { return tags()[slot] }

var tags = sync.OnceValue(func() []string {
	all := make([]string, Slots)
	for n, missing := 0, Slots; missing > 0; n++ {
		digits := strconv.Itoa(n)
		if slot := Slot(digits); all[slot] == "" {
			all[slot] = "{" + digits + "}"
			missing--
		}
	}
	return all
})

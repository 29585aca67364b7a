// Package identity names the owner of a lease and the process behind it.
package identity

import (
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"strconv"
)

// Owner returns a new 128-bit token of 22 URL-safe characters. It has to be
// unique, not secret, and the runtime seeds its ChaCha8 generator from the
// operating system.
func Owner() string {
	var raw [16]byte
	binary.LittleEndian.PutUint64(raw[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(raw[8:], rand.Uint64())
	var text [22]byte
	base64.RawURLEncoding.Encode(text[:], raw[:])
	return string(text[:])
}

// Process returns "host/pid", the default name of a holder.
func Process() string {
	host, _ := os.Hostname() // Without a host name, the pid still helps.
	return host + "/" + strconv.Itoa(os.Getpid())
}

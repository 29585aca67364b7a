package inbox

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/dedup"
)

func TestClaimsThatRunOutAreForgotten(t *testing.T) {
	var held heldClaims
	claim := func(id string) dedup.Claim { return dedup.Claim{Key: dedup.Key{ID: id}, Owner: id, Lease: time.Hour} }
	longAgo := time.Now().Add(-2 * time.Hour)
	held.add(claim("live"), time.Now())
	held.add(claim("running"), longAgo)
	held.setHandlerRuns([]dedup.Claim{claim("running")}, true)
	for i := range 10_000 {
		held.add(claim(strconv.Itoa(i)), longAgo)
	}
	assert.LessOrEqual(t, len(held.claims), 1024)
	for id, want := range map[string]bool{"live": true, "running": true, "9999": false} {
		assert.Equal(t, want, held.extend(claim(id), time.Now()), id)
	}
}

package command_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/test/testserver"
)

// The user has the ACL that the manual gives for packed marks.
func TestCommandsKnowPackedMarks(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/redis.md")
	require.NoError(t, err)
	args := []string{"--user", "onceward"}
	for _, rules := range regexp.MustCompile(`ACL SETUSER onceward (.*)`).FindAllStringSubmatch(string(manual), -1) {
		args = append(args, strings.Fields(rules[1])...)
	}
	addr, ctx := testserver.Redis(t, args...).Addr, t.Context()
	admin, adminURL, storeURL := testserver.RedisClient(t, addr), "redis://"+addr, "redis://onceward:PASSWORD@"+addr
	assert.NotContains(t, onceward(t, storeURL, exitFindings, "doctor"), "packed")

	_, err = admin.Pipelined(ctx, func(p redis.Pipeliner) error {
		for n := range 300 { // They share a shard, which has to be split.
			p.Set(ctx, "old:{a}"+strconv.Itoa(n), 1, time.Hour)
		}
		return nil
	})
	require.NoError(t, err)
	importing := []string{"import", "s", "--prefix", "old:", "--from", adminURL, "--pack-after", "100ms", "--json"}
	assert.EqualValues(t, 300, gjson.Get(onceward(t, storeURL, 0, importing...), "imported").Int())
	testkit.Until(t, "they are packed", func() bool { return len(admin.Keys(ctx, "onceward:s:*").Val()) == 0 })
	assert.EqualValues(t, 300, gjson.Get(onceward(t, storeURL, 0, importing...), "already_done").Int())

	assert.Equal(t, `{"scope":"s"}`+"\n", onceward(t, storeURL, 0, "scopes", "--json"))
	assert.Contains(t, onceward(t, storeURL, 0, "forget", "s", "--all", "--dry-run"), "packed marks")
	assert.Contains(t, onceward(t, storeURL, exitError, "forget", "s", "--all", "--yes"), "packed marks")

	found := gjson.Parse(onceward(t, storeURL, 0, "inspect", "s", "{a}7", "--json"))
	assert.Equal(t, "done", found.Get("state").Str)
	assert.WithinDuration(t, time.Now().Add(time.Hour), found.Get("until").Time(), 5*time.Minute)
	assert.Contains(t, onceward(t, storeURL, 0, "skip", "s", "{a}7", "--json"), `"was":"done"`)
	assert.Contains(t, onceward(t, storeURL, 0, "forget", "s", "{a}7", "--json"), `"was":"done"`)
	onceward(t, storeURL, exitUnknown, "inspect", "s", "{a}7")
	onceward(t, storeURL, 0, "skip", "s", "{a}7")
	onceward(t, storeURL, 0, "inspect", "s", "{a}7")

	assert.Regexp(t, `packed marks +until .*\n.*compact sets.*UNKNOWN`, onceward(t, storeURL, exitFindings, "doctor"))
	require.NoError(t, admin.ConfigSet(ctx, "zset-max-listpack-entries", "16").Err())
	assert.Regexp(t, `compact sets.*WEAK`, onceward(t, adminURL, exitFindings, "doctor"))
	assert.Contains(t, onceward(t, storeURL, exitUsage, "import", "s", "--prefix", "old:", "--pack-after", "1ms"), "at least 100ms")
}

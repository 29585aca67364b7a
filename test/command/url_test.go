package command_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/test/testserver"
)

func TestAPasswordInASentinelURL(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), testserver.RedisSentinel(t)
	assert.Contains(t, onceward(t, "redis://"+s.Addr, exitUsage, "scopes"), "redis+sentinel://")
	assert.Contains(t, onceward(t, "redis+sentinel://"+s.Addr+"?master_name=typo", exitError, "scopes"), `no primary named "typo"`)
	assert.Regexp(t, `\nthe primary +version`, onceward(t, "redis+sentinel://"+s.Addr+"?master_name=main", exitFindings, "doctor"))
	at := func(user string) string { return "redis+sentinel://" + user + "@" + s.Addr + "?master_name=main" }

	sentinel := redis.NewSentinelClient(&redis.Options{Addr: s.Addr})
	defer sentinel.Close()
	require.NoError(t, sentinel.Set(ctx, "main", "down-after-milliseconds", "600000").Err()) // It is about to be locked out.
	primary := testserver.RedisClient(t, s.Primary.Addr)
	require.NoError(t, primary.Do(ctx, "acl", "setuser", "ann", "on", ">hers", "~*", "+@all").Err())
	require.NoError(t, primary.ConfigSet(ctx, "requirepass", "right").Err())
	onceward(t, at(":right"), 0, "list", "pay")
	onceward(t, at("ann:hers"), 0, "list", "pay")

	require.NoError(t, sentinel.Process(ctx, redis.NewCmd(ctx, "acl", "setuser", "default", ">right", ">other")))
	onceward(t, at(":right"), 0, "list", "pay")
	onceward(t, at(":other")+"&password=right", 0, "list", "pay")
	refusal := onceward(t, at(":hunter2"), exitError, "list", "pay")
	assert.Contains(t, refusal, "the parameters username and password")
	assert.NotContains(t, refusal, "hunter2")
}

func TestSSLModeInAMySQLURL(t *testing.T) {
	t.Parallel()
	file := certificate(t)
	storeURL := "mysql://root@" + testserver.MariaDB(t, "--ssl-cert="+file, "--ssl-key="+file).Addr + "/test"
	const connected = "call sqlstore.Migrate"
	assert.Contains(t, onceward(t, storeURL+"?ssl-mode=REQUIRED", exitError, "scopes"), connected)
	assert.Contains(t, onceward(t, storeURL+"?ssl-mode=VERIFY_IDENTITY", exitError, "scopes", "--ca-file", file), connected)
	assert.Contains(t, onceward(t, storeURL+"?ssl-mode=VERIFY_CA", exitError, "scopes"), "certificate")
	assert.Contains(t, onceward(t, storeURL+"?ssl-mode=DISABLED", exitError, "scopes"), connected)
	assert.Contains(t, onceward(t, storeURL+"?ssl-mode=yes", exitUsage, "scopes"), "VERIFY_IDENTITY")
}

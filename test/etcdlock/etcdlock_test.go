package etcdlock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/etcdlock"
	"github.com/onceward/onceward/test/testserver"
)

func TestStoredFormatAndDeletion(t *testing.T) {
	ctx := t.Context()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{testserver.Etcd(t).Addr}})
	require.NoError(t, err)
	defer client.Close()
	backend, err := etcdlock.New(client, etcdlock.Config{})
	require.NoError(t, err)
	req := lock.Request{Name: "n", Owner: "own", Holder: "pod a", Lease: time.Minute}
	grant, err := backend.Acquire(ctx, req)
	require.NoError(t, err)
	deleted, err := client.Delete(ctx, "onceward/lock/n", clientv3.WithPrevKV())
	require.NoError(t, err)
	require.Len(t, deleted.PrevKvs, 1)
	assert.Regexp(t, `^l1 own \d{13} pod a$`, string(deleted.PrevKvs[0].Value))
	assert.Equal(t, deleted.PrevKvs[0].CreateRevision, grant.Token)
	_, err = backend.Renew(ctx, req)
	assert.ErrorIs(t, err, lock.ErrLeaseLost)
}

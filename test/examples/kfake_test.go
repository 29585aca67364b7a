package examples_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/test/testserver"
)

// kfake by itself keeps such a member about half of the time, hence the many groups.
func TestTheStandInDropsAMemberThatDiedWhileJoining(t *testing.T) {
	addr := testserver.Kfake(t)
	connect := func(readTimeout time.Duration) *sarama.Broker {
		cfg, broker := sarama.NewConfig(), sarama.NewBroker(addr)
		cfg.ApiVersionsRequest, cfg.Net.ReadTimeout = false, readTimeout
		require.NoError(t, broker.Open(cfg))
		return broker
	}
	request := func(group, member string, session time.Duration) *sarama.JoinGroupRequest {
		r := &sarama.JoinGroupRequest{
			Version: 1, GroupId: group, MemberId: member, ProtocolType: "test",
			SessionTimeout: int32(session.Milliseconds()), RebalanceTimeout: 300_000,
		}
		r.AddGroupProtocol("test", nil)
		return r
	}
	live := connect(testkit.Patience)
	defer live.Close()
	join := func(group, member string) *sarama.JoinGroupResponse {
		joined, err := live.JoinGroup(request(group, member, 5*time.Minute))
		require.NoError(t, err)
		synced, err := live.SyncGroup(&sarama.SyncGroupRequest{GroupId: group, MemberId: joined.MemberId, GenerationId: joined.GenerationId})
		require.NoError(t, err)
		require.Equal(t, sarama.ErrNoError, synced.Err)
		return joined
	}
	awaitRebalance := func(group string, member *sarama.JoinGroupResponse) {
		testkit.Until(t, group+" rebalances", func() bool {
			reply, err := live.Heartbeat(&sarama.HeartbeatRequest{GroupId: group, MemberId: member.MemberId, GenerationId: member.GenerationId})
			require.NoError(t, err)
			return errors.Is(reply.Err, sarama.ErrRebalanceInProgress)
		})
	}

	survivors := map[string]*sarama.JoinGroupResponse{}
	for i := range 16 {
		group := fmt.Sprint("group-", i)
		first := join(group, "")
		dying := connect(50 * time.Millisecond)
		_, err := dying.JoinGroup(request(group, "", 2*time.Second))
		require.Error(t, err, "the reply waits for the first member")
		require.NoError(t, dying.Close())
		awaitRebalance(group, first)
		survivors[group] = join(group, first.MemberId)
		require.Len(t, survivors[group].Members, 2)
	}
	for group, member := range survivors {
		awaitRebalance(group, member)
	}
}

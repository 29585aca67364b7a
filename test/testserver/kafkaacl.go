package testserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/IBM/sarama"
)

// The one account of a KafkaWithACLs. It may do nothing until a test gives it ACLs.
const (
	KafkaUser     = "limited"
	KafkaPassword = "limited-password"
)

// KafkaWithACLs starts a broker like Kafka's, with the standard authorizer. Clients
// of the server's Addr may do anything. Those of saslAddr log in with SASL/PLAIN.
func KafkaWithACLs(t testing.TB) (s *Server, saslAddr string) {
	t.Helper()
	home, _ := os.UserHomeDir()
	jar := find(t, "Apache Kafka", filepath.Join(home, ".cache", "onceward", "kafka", "kafka_2.13-*.jar"))
	run := java(t, filepath.Join(filepath.Dir(jar), "*"))
	s, saslAddr = newServer(t), FreeAddr(t)
	conf := s.write("server.properties", fmt.Sprintf(`process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[2]s
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s,SASL_PLAINTEXT://%[3]s
advertised.listeners=PLAINTEXT://%[1]s,SASL_PLAINTEXT://%[3]s
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%[4]s=%[5]q;
log.dirs=%[6]s
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=2097152
`, s.Addr, FreeAddr(t), saslAddr, KafkaUser, KafkaPassword, s.path("data")))
	s.run(run("kafka.tools.StorageTool", "format", "--cluster-id", "b25jZXdhcmQtdGVzdHMtMQ", "--config", conf))
	s.command = func() *exec.Cmd { return run("kafka.Kafka", conf) }
	s.ready = func(ctx context.Context) error {
		if err := s.listens(ctx); err != nil {
			return err
		}
		client, err := sarama.NewClient([]string{s.Addr}, sarama.NewConfig())
		if err != nil {
			return err
		}
		defer client.Close()
		_, err = client.Coordinator("ready") // This creates the offsets topic.
		return err
	}
	s.Start()
	return s, saslAddr
}

package testserver

import (
	"fmt"
	"testing"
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
	saslAddr = FreeAddr(t)
	return Kafka(t,
		"listeners=PLAINTEXT://{broker},CONTROLLER://{controller},SASL_PLAINTEXT://"+saslAddr,
		"advertised.listeners=PLAINTEXT://{broker},SASL_PLAINTEXT://"+saslAddr,
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users=User:ANONYMOUS",
		"sasl.enabled.mechanisms=PLAIN",
		fmt.Sprintf("listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%s=%q;",
			KafkaUser, KafkaPassword),
		"group.min.session.timeout.ms=6000", // Kafka's default.
	), saslAddr
}

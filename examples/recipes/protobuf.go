package recipes

import (
	"github.com/IBM/sarama"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/adapters/kafka"
)

// ProtobufID reads the id with a generated getter: ProtobufID((*orderpb.Order).GetEventId).
// A value that does not decode, or has an empty id, is a permanent failure.
func ProtobufID[T any, M interface {
	*T
	proto.Message
}](getID func(M) string) kafka.IDFunc {
	return func(m *sarama.ConsumerMessage) (string, error) {
		event := M(new(T))
		if err := proto.Unmarshal(m.Value, event); err != nil {
			return "", err
		}
		return getID(event), nil
	}
}

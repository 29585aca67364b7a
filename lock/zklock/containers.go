package zklock

import (
	"time"

	"github.com/onceward/onceward/lock/internal/expiring"
)

// keepContainer is how long a lock's container outlasts this process's use of it.
// A lock in steady use so keeps its container, and its contenders seldom race
// with a removal.
const keepContainer = time.Second

// removeContainerLater is needed because the server by default removes at most
// 10,000 empty containers a minute, and a process can make them faster.
func (b *Backend) removeContainerLater(parent string) {
	b.containers.Touch(expiring.Key{Name: parent}, keepContainer, func() string { return parent })
}

// removeContainer ignores errors. The server refuses if the container is in use,
// and its own sweep takes one that is left behind.
func (b *Backend) removeContainer(parent string) {
	if b.open.Err() == nil {
		_ = b.conn.Delete(parent, -1)
	}
}

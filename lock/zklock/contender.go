package zklock

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/onceward/onceward/lock"
)

// The stored format, which docs/format.md describes:
// <root>/_<escaped name>/<owner>~<sequence>, holding "l1 <holder>".
const (
	namePrefix = "_"
	dataPrefix = "l1 "
)

// maxCreates bounds the tries to create a node. Each missing ancestor takes one,
// and so does each race with the removal of an empty container.
const maxCreates = 16

func (b *Backend) parentOf(name string) string {
	return b.cfg.Root + "/" + namePrefix + url.QueryEscape(name)
}

// contender is one owner's node in a lock's queue.
type contender struct {
	*Backend
	parent string
	req    lock.Request

	busy        chan struct{} // holding its one slot guards the fields below
	node        string
	unconfirmed bool   // a create got no reply, so there may be a node that we cannot name
	token       int64  // set once the node is first
	before      string // the node ahead
	watched     string
	moved       <-chan zk.Event
	ended       bool
}

func (p *contender) acquire() (int64, error) {
	if p.ended {
		return 0, errors.New("the request was withdrawn")
	}
	if p.token != 0 {
		if token, err := p.confirm(); !errors.Is(err, lock.ErrLeaseLost) {
			return token, err
		}
		p.node, p.token = "", 0
	}
	if err := p.adopt(); err != nil {
		return 0, err
	}
	for range 2 { // A session that expires takes a waiter's node with it.
		fresh := p.node == ""
		if fresh {
			if err := p.create(); err != nil {
				return 0, err
			}
		}
		nodes, err := p.queue(p.parent)
		if err != nil {
			return 0, err
		}
		switch i := slices.Index(nodes, p.node); {
		case i > 0:
			p.before = nodes[i-1]
			return 0, lock.ErrBusy
		case i == 0:
			return p.enter(fresh)
		}
		p.node = ""
	}
	return 0, errors.New("the new node has vanished")
}

// enter reads the token. An older node is written again: that dates the hold,
// and shows that the leader still knows the session.
func (p *contender) enter(fresh bool) (_ int64, err error) {
	var stat *zk.Stat
	if fresh {
		_, stat, err = p.conn.Get(p.node)
	} else {
		stat, err = p.conn.Set(p.node, []byte(dataPrefix+p.req.Holder), -1)
	}
	if err != nil {
		return 0, err
	}
	if stat.EphemeralOwner != p.conn.SessionID() {
		return 0, zk.ErrSessionExpired
	}
	p.token = stat.Czxid
	return p.token, nil
}

// confirm goes through the leader, because a follower's read may be stale.
func (p *contender) confirm() (int64, error) {
	if p.token == 0 || p.ended {
		return 0, lock.ErrLeaseLost
	}
	_, err := p.conn.Multi(&zk.CheckVersionRequest{Path: p.node, Version: -1})
	if errors.Is(err, zk.ErrNoNode) || errors.Is(err, zk.ErrSessionExpired) {
		err = lock.ErrLeaseLost
	}
	return p.token, err
}

func (p *contender) create() (err error) {
	for range maxCreates {
		p.node, err = p.conn.Create(p.parent+"/"+p.req.Owner+"~", []byte(dataPrefix+p.req.Holder), zk.FlagEphemeralSequential, p.acl)
		if !errors.Is(err, zk.ErrNoNode) {
			p.unconfirmed = err != nil && !errors.Is(err, zk.ErrNoAuth)
			return err
		}
		if err := p.createDir(p.parent); err != nil {
			return err
		}
	}
	return err
}

// createDir makes a lock's parent as a container, and any missing ancestors.
func (p *contender) createDir(dir string) (err error) {
	if dir == p.parent {
		_, err = p.conn.CreateContainer(dir, nil, zk.FlagContainer, p.acl)
	} else {
		_, err = p.conn.Create(dir, nil, zk.FlagPersistent, p.acl)
	}
	if errors.Is(err, zk.ErrNoNode) {
		return p.createDir(path.Dir(dir)) // The caller's next try makes the rest.
	} else if errors.Is(err, zk.ErrNodeExists) {
		return nil
	}
	return err
}

// adopt looks for the node of a create that got no reply.
func (p *contender) adopt() error {
	if !p.unconfirmed {
		return nil
	}
	if _, err := p.conn.Sync(p.parent); err != nil {
		return err
	}
	nodes, err := p.queue(p.parent)
	for _, node := range nodes {
		if strings.HasPrefix(node, p.parent+"/"+p.req.Owner+"~") {
			p.node = node
		}
	}
	p.unconfirmed = err != nil
	return err
}

// remove reports whether there was a node.
func (p *contender) remove() (bool, error) {
	p.ended = true
	defer p.removeContainerLater(p.parent)
	if err := p.adopt(); err != nil || p.node == "" {
		return false, err
	}
	err := p.conn.Delete(p.node, -1)
	if errors.Is(err, zk.ErrNoNode) {
		return false, nil
	}
	return true, err
}

// watch returns a channel that fires when the node ahead changes, or nil if that
// has gone. A watch cannot be removed, so one that is still set is used again.
func (p *contender) watch() (<-chan zk.Event, error) {
	if p.before == "" {
		return nil, nil
	}
	if p.watched == p.before {
		select {
		case <-p.moved:
		default:
			return p.moved, nil
		}
	}
	_, _, moved, err := p.conn.GetW(p.before)
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil
	} else if err == nil {
		p.watched, p.moved = p.before, moved
	}
	return moved, err
}

// queue returns the paths of a lock's nodes, the holder's first.
func (b *Backend) queue(parent string) ([]string, error) {
	nodes, _, err := b.conn.Children(parent)
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return inOrder(parent, nodes)
}

// inOrder turns the names of a parent's nodes into paths, sorted by their sequence numbers.
func inOrder(parent string, nodes []string) ([]string, error) {
	sequences := map[string]int32{}
	for i, node := range nodes {
		_, digits, _ := strings.Cut(node, "~")
		n, err := strconv.ParseUint(digits, 10, 31)
		if err != nil || n == math.MaxInt32 {
			// The counter overflows there. It starts again with a new container.
			return nil, fmt.Errorf("the node %q has no place in the order: delete it if it stays", parent+"/"+node)
		}
		nodes[i] = parent + "/" + node
		sequences[nodes[i]] = int32(n)
	}
	slices.SortFunc(nodes, func(a, b string) int { return cmp.Compare(sequences[a], sequences[b]) })
	return nodes, nil
}

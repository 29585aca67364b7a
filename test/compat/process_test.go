package compat_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/examples/stage/proc"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/test/compat/driver"
)

// process is a running driver. Several tests may use it at once.
type process struct {
	*proc.Process
	program string
	store   driver.Store

	mu    sync.Mutex // guards the fields below
	input *json.Encoder
	calls []chan driver.Event // the events of each call, by its number
}

// startProcess starts a driver and waits until it has opened the store.
func startProcess(t *testing.T, program string, store driver.Store) *process {
	t.Helper()
	argument, err := json.Marshal(store)
	require.NoError(t, err)
	var log testkit.Log
	cmd := exec.Command(program, string(argument))
	cmd.Env, cmd.Stderr = append(os.Environ(), asDriver+"=1"), &log
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)

	p := &process{program: program, store: store, input: json.NewEncoder(stdin)}
	startup := p.newCall(t) // Call number 0 carries the event Ready.
	p.Process, err = proc.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Kill()
		assert.NotContains(t, log.String(), "DATA RACE")
		if t.Failed() {
			t.Logf("the log of %s:\n%s", program, log.String())
		}
	})
	go p.dispatch(json.NewDecoder(stdout))
	startup.expect(driver.Ready)
	return p
}

// dispatch hands each event to its call. When the process ends, it closes their channels.
func (p *process) dispatch(output *json.Decoder) {
	for {
		var e driver.Event
		err := output.Decode(&e)
		p.mu.Lock()
		calls := p.calls
		p.mu.Unlock()
		if err != nil {
			for _, events := range calls {
				close(events)
			}
			return
		}
		calls[e.Call] <- e
	}
}

// another starts one more process of the same version on the same store.
func (p *process) another(t *testing.T) *process { return startProcess(t, p.program, p.store) }

// call is a request under way in a process.
type call struct {
	t       *testing.T
	process *process
	number  int
	events  chan driver.Event
}

func (p *process) newCall(t *testing.T) *call {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The buffer is larger than any call needs, so that one call cannot hold up another.
	c := &call{t: t, process: p, number: len(p.calls), events: make(chan driver.Event, 64)}
	p.calls = append(p.calls, c.events)
	return c
}

// scopeOf gives each test a scope of its own.
func scopeOf(t *testing.T) string {
	return strings.NewReplacer("/", ".", ",", "", "'", "").Replace(t.Name())
}

// start begins a call in the test's scope.
func (p *process) start(t *testing.T, request driver.Request) *call {
	t.Helper()
	request.Scope = scopeOf(t)
	c := p.newCall(t)
	c.send(driver.Command{Start: &request})
	return c
}

// run makes a call whose handler must run once. It returns what the handler was
// told, and the event Returned.
func (p *process) run(t *testing.T, request driver.Request, reply driver.Reply) (driver.Attempt, driver.Event) {
	t.Helper()
	c := p.start(t, request)
	attempt := c.expect(driver.Running).Attempt
	c.reply(reply)
	return attempt, c.expect(driver.Returned)
}

// notRun makes a call whose handler must not run, and returns the event Returned.
func (p *process) notRun(t *testing.T, request driver.Request) driver.Event {
	t.Helper()
	return p.start(t, request).expect(driver.Returned)
}

func (c *call) send(cmd driver.Command) {
	c.t.Helper()
	cmd.Call = c.number
	c.process.mu.Lock()
	defer c.process.mu.Unlock()
	require.NoError(c.t, c.process.input.Encode(cmd))
}

func (c *call) reply(reply driver.Reply) { c.send(driver.Command{Reply: &reply}) }

func (c *call) cancel() { c.send(driver.Command{Cancel: true}) }

// stop cancels the call and waits for it to return.
func (c *call) stop() {
	c.t.Helper()
	c.cancel()
	c.expect(driver.Returned)
}

// expect waits for the call's next event, which must be of the given kind.
func (c *call) expect(kind driver.Kind) driver.Event {
	c.t.Helper()
	e := testkit.Recv(c.t, c.events)
	require.NotEmpty(c.t, e.Kind, "the driver has exited")
	require.Equal(c.t, kind, e.Kind, "%+v", e)
	return e
}

// nextOfEither waits for the next event of one of two calls.
func nextOfEither(t *testing.T, a, b *call) (*call, driver.Event) {
	t.Helper()
	select {
	case e := <-a.events:
		return a, e
	case e := <-b.events:
		return b, e
	case <-time.After(testkit.Patience):
		t.Fatal("gave up waiting for an event")
		panic("unreachable")
	}
}

// drain cancels the call and waits for it to return. A handler may start before
// the cancellation arrives, and its event is passed to finish.
func (c *call) drain(finish func(*call, driver.Event)) {
	c.t.Helper()
	c.cancel()
	for e := testkit.Recv(c.t, c.events); e.Kind != driver.Returned; e = testkit.Recv(c.t, c.events) {
		require.Equal(c.t, driver.Running, e.Kind, "%+v", e)
		finish(c, e)
	}
}

//go:build linux

package limits_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// caps are what the kernel allows a child process. CPU time, unlike the time on a clock,
// does not grow when the machine is busy.
type caps struct {
	memory     uint64 // bytes, beyond what it has at its start
	cpuSeconds uint64
}

const (
	childVariable = "ONCEWARD_LIMITS_CHILD"
	// hangTimeout ends a child that waits for ever, and so uses no CPU time.
	hangTimeout = 5 * time.Minute
)

// run runs the calling test again in a child process, and there calls body under the caps.
// In the parent it returns the child's output and how it ended. In the child it does not return.
func (c caps) run(t *testing.T, body func()) (output string, _ error) {
	if os.Getenv(childVariable) != "" {
		c.apply(t)
		body()
		t.SkipNow() // The rest of the test is the parent's. A test that has failed stays so.
	}
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	defer cancel()
	child := exec.CommandContext(ctx, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0",
		"GOMAXPROCS=2", "GOGC=100", // Threads' stacks and garbage count against the cap.
		"TMPDIR="+t.TempDir()) // A child that is killed cannot clean up.
	out, err := child.CombinedOutput()
	require.NoError(t, ctx.Err(), "the child hangs:\n%s", out)
	t.Logf("the child used %v of CPU time", child.ProcessState.UserTime()+child.ProcessState.SystemTime())
	return string(out), err
}

// apply caps writable memory, and not the address space: Go and the race detector
// reserve far more of that than they use.
func (c caps) apply(t *testing.T) {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	_, line, _ := strings.Cut(string(status), "VmData:")
	var startKiB uint64
	_, err = fmt.Sscan(line, &startKiB)
	require.NoError(t, err)
	for resource, most := range map[int]uint64{syscall.RLIMIT_DATA: startKiB<<10 + c.memory, syscall.RLIMIT_CPU: c.cpuSeconds} {
		require.NoError(t, syscall.Setrlimit(resource, &syscall.Rlimit{Cur: most, Max: most}))
	}
}

func TestTheMemoryCapStopsAChild(t *testing.T) {
	output, err := usualCaps.run(t, func() { runtime.KeepAlive(make([]byte, 2*usualCaps.memory)) })
	require.Error(t, err)
	require.Regexp(t, "out of memory|cannot allocate memory|failed to allocate|address space collisions", output)
}

func TestTheCPUCapStopsAChild(t *testing.T) {
	_, err := caps{memory: usualCaps.memory, cpuSeconds: 1}.run(t, func() {
		for used := (syscall.Rusage{}); used.Utime.Sec+used.Stime.Sec < 5; {
			require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
		}
	})
	require.EqualError(t, err, "signal: killed")
}

func TestAFailureInAChildIsSeen(t *testing.T) {
	output, err := usualCaps.run(t, func() { t.Error("on purpose") })
	require.Error(t, err)
	require.Contains(t, output, "on purpose")
}

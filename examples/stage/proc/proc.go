// Package proc runs child processes for the tests and the examples, and stops
// them by process id.
package proc

import (
	"os/exec"
	"runtime"
)

// Process is a started command.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited is closed
}

// Start starts cmd. On Linux it dies with this process.
func Start(cmd *exec.Cmd) (*Process, error) {
	dieWithParent(cmd)
	p, started := &Process{cmd: cmd, exited: make(chan struct{})}, make(chan error)
	go func() {
		// Linux kills the child when the thread that started it ends, which another
		// goroutine can bring about unless this one keeps the thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			p.err = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns how the process ended.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.exited
}

//go:build !unix

package proc

import (
	"errors"
	"os/exec"
)

// Pause needs Unix.
func (p *Process) Pause() error { return errors.ErrUnsupported }

// Resume needs Unix.
func (p *Process) Resume() error { return errors.ErrUnsupported }

// RunAs needs Unix. Elsewhere there is no root to step down from.
func RunAs(*exec.Cmd, int, int) {}

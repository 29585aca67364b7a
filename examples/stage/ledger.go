package stage

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/onceward/onceward/middleware"
)

// Entry is one line of a ledger. Its strings are not empty and have no spaces.
type Entry struct {
	Kind, ID, Worker string
	// Interrupted is what the handler was told.
	Interrupted bool
}

// Ledger is a file that many processes append to. Each entry is one write, so
// the file holds them in the order in which they happened, and outlasts SIGKILL.
type Ledger struct {
	file    *os.File
	read    int64
	entries []Entry
}

// OpenLedger opens the ledger in dir, or starts one.
func OpenLedger(dir string) (*Ledger, error) {
	file, err := os.OpenFile(filepath.Join(dir, "ledger"), os.O_CREATE|os.O_APPEND|os.O_RDWR, 0o600)
	return &Ledger{file: file}, err
}

// Write adds an entry for this worker and the handler that was given ctx.
func (l *Ledger) Write(ctx context.Context, kind, id string) error {
	_, err := fmt.Fprintln(l.file, kind, id, cmp.Or(WorkerName(), "-"), middleware.AttemptFrom(ctx).Interrupted)
	return err
}

// Entries returns all that has been written. It is for one goroutine.
func (l *Ledger) Entries() ([]Entry, error) {
	data, err := io.ReadAll(io.NewSectionReader(l.file, l.read, math.MaxInt64-l.read))
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	l.read += int64(len(data))
	for line := range strings.Lines(string(data)) {
		f := strings.Fields(line)
		if len(f) < 4 {
			return nil, fmt.Errorf("the ledger has the broken line %q", line)
		}
		f = f[len(f)-4:] // A kill can cut a write in two, at a page's edge.
		l.entries = append(l.entries, Entry{Kind: f[0], ID: f[1], Worker: f[2], Interrupted: f[3] == "true"})
	}
	return l.entries, err
}

// Close closes the file.
func (l *Ledger) Close() error { return l.file.Close() }

// Tally counts the entries of one kind.
type Tally struct {
	// Runs is all of them, and IDs the different ids among them.
	Runs, IDs int
	// Announced and Unannounced split the runs that were not an id's first by
	// whether they were told Interrupted.
	Announced, Unannounced int
}

// Count tallies the entries of a kind.
func Count(entries []Entry, kind string) (t Tally) {
	seen := map[string]bool{}
	for _, e := range entries {
		if e.Kind != kind {
			continue
		}
		t.Runs++
		switch {
		case !seen[e.ID]:
			seen[e.ID] = true
			t.IDs++
		case e.Interrupted:
			t.Announced++
		default:
			t.Unannounced++
		}
	}
	return t
}

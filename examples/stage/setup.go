package stage

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/onceward/onceward/examples/stage/embedded"
)

var dir = flag.String("dir", "", "the directory of a run; set for its workers")

// Dir is the run's directory.
func Dir() string { return *dir }

// Name is the run's own name for its topic, stream, group and scope.
func Name() string { return filepath.Base(*dir) }

// NewRun gives the run a new directory, and returns what removes it.
func NewRun(example string) (remove func(), err error) {
	path, err := os.MkdirTemp("", "onceward-"+example+"-")
	if err != nil {
		return nil, err
	}
	return func() { _ = os.RemoveAll(path) }, flag.Set("dir", path)
}

// Embed starts a server for each of the flags "redis", "kafka" and "nats" that is
// named and was not given, says so, and sets the flag to its address.
func Embed(flags ...string) (stop func(), err error) {
	var stops []func()
	stop = func() {
		for _, stop := range stops {
			stop()
		}
	}
	for _, name := range flags {
		if flag.Lookup(name).Value.String() != "" {
			continue
		}
		var (
			server embedded.Server
			what   string
		)
		switch name {
		case "redis":
			what = "Redis stand-in (miniredis)"
			server, err = embedded.Redis()
		case "kafka":
			what = "Kafka stand-in (kfake)"
			server, err = embedded.Kafka()
		case "nats":
			what = "NATS server"
			var data string
			if data, err = os.MkdirTemp("", "onceward-nats-"); err == nil {
				defer func() { stops = append(stops, func() { _ = os.RemoveAll(data) }) }()
				server, err = embedded.NATS(data, 0)
			}
		}
		if err != nil {
			return stop, err
		}
		stops = append(stops, server.Stop)
		fmt.Printf("Started an embedded %s. Pass -%s to use your own.\n", what, name)
		if err := flag.Set(name, server.Addr); err != nil {
			return stop, err
		}
	}
	return stop, nil
}

// SetUp is NewRun and Embed, for an example that has one run.
func SetUp(example string, flags ...string) (stop func(), err error) {
	remove, err := NewRun(example)
	if err != nil {
		return func() {}, err
	}
	stopServers, err := Embed(flags...)
	return func() { stopServers(); remove() }, err
}

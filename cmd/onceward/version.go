package main

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// version gives the module's version. For a build in a clone, Go makes one of the commit.
func version() string {
	module := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		module = cmp.Or(info.Main.Version, module)
	}
	return "onceward " + module + " " + runtime.Version()
}

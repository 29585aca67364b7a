// Package bench measures Onceward beside its peers, on real servers. It is a module
// of its own, so that the peers stay out of the library's go.mod. See
// docs/performance.md.
package bench

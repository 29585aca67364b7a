package stage

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/onceward/onceward/monitor"
)

var serveMetrics = flag.Bool("metrics", false, "make each worker serve /metrics and /healthz on a loopback port, which it prints")

// Monitor returns a worker's Monitor, and serves it if the flag is set.
func Monitor() (*monitor.Monitor, error) {
	registry := prometheus.NewRegistry()
	m, err := monitor.New(registry, monitor.Config{})
	if err != nil || !*serveMetrics {
		return m, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/healthz", m)
	go http.Serve(listener, mux) //nolint:errcheck // It serves until the worker is killed.
	fmt.Fprintf(os.Stderr, "  %s serves http://%s/metrics and /healthz\n", WorkerName(), listener.Addr())
	return m, nil
}

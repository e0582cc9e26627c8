package metrics

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
)

// Serve answers Prometheus at /metrics on addr, calling sample for each scrape.
// It listens on loopback unless addr names a host.
func Serve(addr string, sample func() Sample) (io.Closer, error) {
	address, err := listenAddress(addr)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w; choose another address", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(sample))
	mux := http.NewServeMux()
	// Any user of the machine can connect, so what they can tie up is bounded.
	// A gzip writer would cost more memory than the whole page.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8, DisableCompression: true}))
	mux.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	s := &server{listener, &http.Server{
		Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, MaxHeaderBytes: 16 << 10,
		ErrorLog: log.New(io.Discard, "", 0),
	}}
	go s.http.Serve(listener) //nolint:errcheck // it retries what may pass, and otherwise ends only with Close
	return s, nil
}

type server struct {
	listener net.Listener
	http     *http.Server
}

func (s *server) Close() error {
	defer s.listener.Close() // which the server may not have taken over yet
	return s.http.Close()
}

func listenAddress(addr string) (string, error) {
	full := addr
	if !strings.Contains(addr, ":") {
		full = ":" + addr
	}
	host, port, err := net.SplitHostPort(full)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", fmt.Errorf("--metrics: %q is not an address; give a port, such as 9400, or HOST:PORT", addr)
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

type collector func() Sample

// Describe says nothing, which spares a sample at registration.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("gpuqueue_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	s := c()
	gauge("paused", "1 while the queue starts nothing.", oneIf(s.Paused), nil)
	for _, state := range []dispatch.State{
		dispatch.Waiting, dispatch.Running, dispatch.Done, dispatch.Failed, dispatch.Cancelled,
		dispatch.Skipped, dispatch.Lost, dispatch.Invalid, dispatch.Removed,
	} {
		gauge("tasks", "Unfinished tasks, and those that ended in this run.", float64(s.Counts[state]), prometheus.Labels{"state": string(state)})
	}
	for i, name := range names(s.GPUs) {
		g, labels := s.GPUs[i], prometheus.Labels{"gpu": name}
		gauge("gpu_info", "Always 1; the labels name the GPU.", 1, prometheus.Labels{"gpu": name, "uuid": text.Line(g.UUID), "model": text.Line(g.Name)})
		gauge("gpu_idle", "1 if a task could have the GPU to itself.", oneIf(g.Idle()), labels)
		gauge("gpu_mine", "1 if the GPU counts toward this user's cap.", oneIf(g.Mine), labels)
		gauge("gpu_claims", "Tasks of any user that hold the GPU.", float64(len(g.Claims)), labels)
		if hasLoad(g) {
			gauge("gpu_utilization_ratio", "Load, from 0 to 1.", g.Load, labels)
		}
		if hasMemory(g) {
			gauge("gpu_memory_total_bytes", "Memory on the GPU.", float64(g.Total), labels)
			gauge("gpu_memory_used_bytes", "Memory in use, without the driver's reserve.", float64(g.Used), labels)
			gauge("gpu_memory_free_bytes", "Memory that a task could still take.", float64(free(g)), labels)
		}
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

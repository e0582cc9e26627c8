package metrics

import (
	"fmt"
	"net/http"
	"slices"
	"sync"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
	"gpuqueue/internal/web"
)

// Serve answers Prometheus at /metrics on addr, calling sample for each scrape.
// It listens on loopback unless addr names a host.
func Serve(addr string, sample func() Sample) (*web.Server, error) {
	// Any user of the machine can connect, so scrapes take turns at the driver.
	var turn sync.Mutex
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		turn.Lock()
		now := sample()
		turn.Unlock()
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		for _, family := range families(now) {
			if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
				return // the scraper has hung up
			}
		}
	})
	mux.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))

	server, err := web.Serve(addr, mux)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	return server, nil
}

// families turns s into gauges. Prometheus's encoder is used without its registry,
// whose packages would slow the start of every command and supervisor.
func families(s Sample) (all []*dto.MetricFamily) {
	gauge := func(name, help string, value float64, labels ...string) {
		name = "gpuqueue_" + name
		i := slices.IndexFunc(all, func(f *dto.MetricFamily) bool { return f.GetName() == name })
		if i < 0 {
			i = len(all)
			all = append(all, &dto.MetricFamily{Name: &name, Help: &help, Type: dto.MetricType_GAUGE.Enum()})
		}
		m := &dto.Metric{Gauge: &dto.Gauge{Value: &value}}
		for pair := range slices.Chunk(labels, 2) {
			m.Label = append(m.Label, &dto.LabelPair{Name: &pair[0], Value: &pair[1]})
		}
		all[i].Metric = append(all[i].Metric, m)
	}
	gauge("paused", "1 while the queue starts nothing.", oneIf(s.Paused))
	for _, state := range []dispatch.State{
		dispatch.Waiting, dispatch.Running, dispatch.Done, dispatch.Failed, dispatch.Cancelled,
		dispatch.Skipped, dispatch.Lost, dispatch.Invalid, dispatch.Removed,
	} {
		gauge("tasks", "Unfinished tasks, and those that ended in this run.", float64(s.Counts[state]), "state", string(state))
	}
	for i, name := range names(s.GPUs) {
		g := s.GPUs[i]
		gauge("gpu_info", "Always 1; the labels name the GPU.", 1, "gpu", name, "uuid", text.Line(g.UUID), "model", text.Line(g.Name))
		gauge("gpu_idle", "1 if a task could have the GPU to itself.", oneIf(g.Idle()), "gpu", name)
		gauge("gpu_mine", "1 if the GPU counts toward this user's cap.", oneIf(g.Mine), "gpu", name)
		gauge("gpu_claims", "Tasks of any user that hold the GPU.", float64(len(g.Claims)), "gpu", name)
		if hasLoad(g) {
			gauge("gpu_utilization_ratio", "Load, from 0 to 1.", g.Load, "gpu", name)
		}
		if hasMemory(g) {
			gauge("gpu_memory_total_bytes", "Memory on the GPU.", float64(g.Total), "gpu", name)
			gauge("gpu_memory_used_bytes", "Memory in use, without the driver's reserve.", float64(g.Used), "gpu", name)
			gauge("gpu_memory_free_bytes", "Memory that a task could still take.", float64(free(g)), "gpu", name)
		}
	}
	return all
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

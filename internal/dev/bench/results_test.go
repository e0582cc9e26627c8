package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// BenchmarkResults times `results` the second time, over a sweep whose tasks have a log of 1 MiB each.
//
// The logs are hard links to one file, to spare the disk. So that the benchmark need not read ten
// gigabytes either, only the first task's log is read, and the others get links to what is kept of it.
func BenchmarkResults(b *testing.B) {
	binary := build(b)
	for _, tasks := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(tasks), func(b *testing.B) {
			seconds := with(b, binary, 1, func(s *session) float64 {
				sweepWithLogs(s, tasks)

				var times []float64
				for range *rounds {
					began := time.Now()
					table, err := s.command(binary, "results", "--metric", "val_acc", "--sort", "-val_acc", "--format", "csv").Output()
					times = append(times, time.Since(began).Seconds())
					s.check(err)
					if rows := bytes.Count(table, []byte(",0.875\n")); rows != tasks {
						b.Fatalf("%d rows have the metric:\n%.300s", rows, table)
					}
				}
				slices.Sort(times)
				return times[len(times)/2]
			})
			b.ReportMetric(seconds, "s/results")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func sweepWithLogs(s *session, tasks int) {
	var log bytes.Buffer
	for step := 1; log.Len() < 1<<20; step++ {
		fmt.Fprintf(&log, "step %d: loss: %.4f, acc: %.4f, grad_norm: %.3f, lr: 3e-4\n", step, 9/float64(step+3), 1-1/float64(step+1), float64(step%97)/50)
	}
	log.WriteString("val_loss: 0.41, val_acc: 0.875\n")
	s.check(os.WriteFile(filepath.Join(s.Home, "big.log"), log.Bytes(), 0o600))

	const state = ".task_queue.txt.gpuqueue"
	s.append([]string{fmt.Sprintf("for lr in {1..%d}; do for seed in {1..10}; do ln -f big.log %s/logs/{id}.log; done; done #gq each gpus=0\n", tasks/10, state)})
	s.check(s.command(s.binary, "--exit-when-empty").Run())

	s.check(s.command(s.binary, "results", "1").Run())
	kept := func(id int) string { return filepath.Join(s.Home, state, "readings", fmt.Sprint(id, ".0")) }
	for id := 2; id <= tasks; id++ {
		s.check(os.Link(kept(1), kept(id)))
	}
}

package main

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"slices"
	"strconv"
	"time"
)

// A job is one row of a trace.
type job struct {
	submit, took time.Duration
	gpus         int
	milli        int    // thousandths of each GPU that it asked for
	kind         uint64 // equal for the same user and request
}

// readTrace reads CSV with the columns submit_s, duration_s and gpus, and perhaps user and gpu_milli.
func readTrace(r io.Reader) ([]job, error) {
	rows, err := csv.NewReader(r).ReadAll()
	if err != nil {
		return nil, err
	}
	if len(rows) < 2 {
		return nil, errors.New("no jobs; a trace is a header and one row for each job")
	}
	var jobs []job
	for i, row := range rows[1:] {
		cell := func(name string) string {
			if at := slices.Index(rows[0], name); at >= 0 {
				return row[at]
			}
			return ""
		}
		number := func(name, absent string, least, most float64) float64 {
			n, bad := strconv.ParseFloat(cmp.Or(cell(name), absent), 64)
			if inRange := n >= least && n <= most; err == nil && (bad != nil || !inRange) {
				err = fmt.Errorf("line %d: %s is %q; give a number from %.0f to %.0f", i+2, name, cell(name), least, most)
			}
			return n
		}
		h := fnv.New64a()
		fmt.Fprint(h, cell("user"), "/", cell("gpu_milli"))
		jobs = append(jobs, job{
			submit: time.Duration(number("submit_s", "", 0, 4e9) * float64(time.Second)),
			took:   time.Duration(number("duration_s", "", 0, 4e9) * float64(time.Second)),
			gpus:   int(number("gpus", "", 1, 1024)),
			milli:  int(number("gpu_milli", "1000", 1, 1000)),
			kind:   h.Sum64(),
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(jobs, func(a, b job) int { return cmp.Compare(a.submit, b.submit) })
	return jobs, nil
}

// shape cuts durations to a day and stretches arrivals to a load on whole
// GPUs. A load of 0 queues every job at once.
func shape(jobs []job, gpus int, load float64) []job {
	jobs = slices.Clone(jobs)
	work := 0.0
	for i := range jobs {
		jobs[i].took = min(jobs[i].took, 24*time.Hour)
		work += float64(jobs[i].took) * float64(jobs[i].gpus)
	}
	first := jobs[0].submit
	stretch := 0.0
	if span := jobs[len(jobs)-1].submit - first; span > 0 && load > 0 {
		stretch = work / (float64(gpus) * load) / float64(span)
	}
	for i := range jobs {
		jobs[i].submit = time.Duration(float64(jobs[i].submit-first) * stretch)
	}
	return jobs
}

// Package reading finds metrics, progress and the cause of a failure in what a task printed. It does no I/O.
package reading

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/text"
)

// Version rises with any change of the rules or of Reader's fields, since a stored Reader is then of no use.
const Version = 0

const longestLine = 8 << 10

// A Reader takes a log's bytes in order. The zero value is ready. Its fields are exported only so that it can be stored.
type Reader struct {
	Partial []byte
	Found   Summary
}

// Write reads the next bytes of the log. It never fails.
func (r *Reader) Write(data []byte) (int, error) {
	for rest := data; ; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			r.keep(rest)
			return len(data), nil
		}
		r.keep(rest[:end])
		r.readLine(string(r.Partial))
		r.Partial = r.Partial[:0]
		rest = rest[end+1:]
	}
}

// Skip says that some of the log is left out before the next bytes.
func (r *Reader) Skip() { r.Partial = nil }

func (r *Reader) keep(data []byte) {
	r.Partial = append(r.Partial, data[:min(len(data), longestLine-len(r.Partial))]...)
}

// Summary says what has been read. growing means that more may follow.
func (r *Reader) Summary(growing bool) Summary {
	last := Reader{Found: r.Found}
	last.Found.Metrics = slices.Clone(r.Found.Metrics)
	if !growing || bytes.HasSuffix(r.Partial, []byte("]")) {
		last.readLine(string(r.Partial))
	}
	return last.Found
}

func (r *Reader) readLine(line string) {
	if strings.TrimSpace(line) == "" {
		return
	}
	line = text.Clip(text.Line(line), 300)
	r.Found.LastLine = line
	if strings.Contains(line, "Error: ") {
		r.Found.Cause = line
	}
	if before, _, isBar := strings.Cut(line, "%|"); isBar {
		percent, err := strconv.Atoi(before[strings.LastIndexByte(before, ' ')+1:])
		r.Found.Progress = Progress{Known: err == nil, Fraction: float64(min(max(percent, 0), 100)) / 100}
	}
	words := strings.Fields(strings.NewReplacer("=", ": ", ",", " ", "]", " ", "{", " ", "}", " ", "'", "", `"`, "").Replace(line))
	for i := 1; i < len(words); i++ {
		name, named := strings.CutSuffix(words[i-1], ":")
		value, err := strconv.ParseFloat(words[i], 64)
		if named && err == nil {
			r.record(name, value, line)
		}
	}
}

func (r *Reader) record(name string, value float64, line string) {
	i := slices.IndexFunc(r.Found.Metrics, func(m Metric) bool { return m.Name == name })
	if i < 0 {
		i = len(r.Found.Metrics)
		if i == MostMetrics {
			return
		}
		r.Found.Metrics = append(r.Found.Metrics, Metric{Name: name})
	}
	m := &r.Found.Metrics[i]
	m.Value = value
	m.Line = line
	m.Count++
	m.Curve = append(slices.Clip(m.Curve[:min(len(m.Curve), MostPoints-1)]), Point{X: float64(m.Count), Y: value})
}

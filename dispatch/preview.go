package dispatch

import (
	"slices"
	"time"

	"gpuqueue/queue"
)

// Preview says how a new queue would take the tasks of queue.Check, as far as
// that can be told without GPUs or a ledger. dir is their default directory.
func Preview(defs []*queue.Task, defaultGPUs int, limits Limits, dir string) []TaskStatus {
	e := &engine{memory: memory{DefaultGPUs: defaultGPUs, Limits: limits}}
	e.board = board{tasks: map[int64]*task{}, stages: []*stage{{}}}
	all := e.placeFile(defs, nil, time.Time{})
	e.board.tie(all)
	statuses := make([]TaskStatus, len(all))
	for i, t := range all {
		s := TaskStatus{Name: t.Name, Command: t.def.Command, Line: t.def.Line, State: t.state(), Reason: t.problem,
			WantGPUs: t.Need, GPUs: []int{}, Warnings: slices.Clone(t.def.Warnings)}
		if t.problem == "" {
			s.Dir = t.def.WorkDir(dir)
			if missing := t.def.Missing(dir); missing != "" {
				s.Warnings = append(s.Warnings, missing)
			}
		}
		for _, g := range t.gates {
			if g.to == 0 && g.pending == 0 {
				s.Warnings = append(s.Warnings, "no task in this file is named "+g.ref+"; unless one has run before, after="+g.ref+" waits for it")
			}
		}
		statuses[i] = s
	}
	return statuses
}

package queue

import (
	"strings"
	"sync"
)

// maxFollowed bounds the set-up that is followed for each task, so that listing a file takes linear time.
const maxFollowed = 100

type workPlace struct {
	setup     *setup
	base, dir string
	env       string
}

// lastWorkDir spares the tasks of one sweep the same work.
var lastWorkDir struct {
	sync.Mutex
	of  workPlace
	dir string
}

// WorkDir returns the directory in which the command will run, as far as `dir`
// and literal `cd` lines tell. base is that of the runner that first read the task.
func (t *Task) WorkDir(base string) string {
	start, err := resolveTaskPath(base, t.Dir)
	depth := 0
	for s := t.setup; s != nil && depth <= maxFollowed; s = s.above {
		depth++
	}
	if err != nil || depth == 0 || depth > maxFollowed {
		return start
	}
	lastWorkDir.Lock()
	defer lastWorkDir.Unlock()
	if of := (workPlace{t.setup, base, t.Dir, strings.Join(t.Env, "\x00")}); of != lastWorkDir.of {
		lastWorkDir.of, lastWorkDir.dir = of, foresee(t, &reader{dir: base}).vars["PWD"]
	}
	if lastWorkDir.dir == unknownPart {
		return start
	}
	return lastWorkDir.dir
}

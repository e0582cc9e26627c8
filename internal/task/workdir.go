package task

import (
	"strings"
	"sync"

	"gpuqueue/internal/shell"
)

// maxFollowed bounds the set-up that is followed for each task, so that listing a file takes linear time.
const maxFollowed = 100

type workPlace struct {
	setup     *Setup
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
func WorkDir(t *Task, base string) string {
	start, err := ResolvePath(base, t.Dir)
	depth := 0
	for s := t.Setup; s != nil && depth <= maxFollowed; s = s.Above {
		depth++
	}
	if err != nil || depth == 0 || depth > maxFollowed {
		return start
	}
	lastWorkDir.Lock()
	defer lastWorkDir.Unlock()
	if of := (workPlace{t.Setup, base, t.Dir, strings.Join(t.Env, "\x00")}); of != lastWorkDir.of {
		lastWorkDir.of, lastWorkDir.dir = of, shell.Foresee(base, t.Dir, t.Env, t.Setup.Statements()).Vars["PWD"]
	}
	if lastWorkDir.dir == shell.Unknown {
		return start
	}
	return lastWorkDir.dir
}

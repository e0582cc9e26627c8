package task

import (
	"strings"
	"sync"

	"gpuqueue/internal/shell"
)

// maxFollowed bounds the set-up that is followed for each task, so that listing a file takes linear time.
const maxFollowed = 100

// shellAfterSetup returns what can be told of the task's shell when its command starts.
// Base is the directory of the runner that first read the task.
func shellAfterSetup(t *Task, base string) *shell.Scope {
	dir, err := ResolvePath(base, t.Dir)
	if err != nil {
		dir = shell.Unknown
	}
	scope := shell.ScopeIn(dir, t.Env)
	for _, code := range t.Setup.Statements() {
		scope.FollowText(code)
	}
	return scope
}

// ShellAtCommand is shellAfterSetup, or nil below more set-up than is followed for each task.
func ShellAtCommand(t *Task, base string) *shell.Scope {
	if depthOf(t.Setup) > maxFollowed {
		return nil
	}
	return shellAfterSetup(t, base)
}

// depthOf counts the statements of set-up, and stops once they are too many.
func depthOf(setup *Setup) (depth int) {
	for s := setup; s != nil && depth <= maxFollowed; s = s.Above {
		depth++
	}
	return depth
}

// A workDirQuestion is all that the answer of WorkDir depends on.
type workDirQuestion struct {
	setup     *Setup
	base, dir string
	env       string
}

// lastWorkDir holds the last answer. A listing asks once for each task, and the
// tasks of a sweep come in a row with the same set-up, which is then parsed once.
// It belongs to the package because callers hold only the task, and any goroutine may ask.
var lastWorkDir struct {
	sync.Mutex
	question workDirQuestion
	answer   string
}

// WorkDir returns the directory in which the command will run, as far as `dir`
// and literal `cd` lines tell. Base is that of the runner that first read the task.
func WorkDir(t *Task, base string) string {
	start, err := ResolvePath(base, t.Dir)
	depth := depthOf(t.Setup)
	if err != nil || depth == 0 || depth > maxFollowed {
		return start
	}

	lastWorkDir.Lock()
	defer lastWorkDir.Unlock()
	question := workDirQuestion{t.Setup, base, t.Dir, strings.Join(t.Env, "\x00")}
	if question != lastWorkDir.question {
		lastWorkDir.question = question
		lastWorkDir.answer = shellAfterSetup(t, base).Resolve(".")
	}
	if !shell.IsKnown(lastWorkDir.answer) {
		return start
	}
	return lastWorkDir.answer
}

package task

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// Missing returns a warning if the program that the task starts with is not found, else "".
// Dir is as in Launch. It says nothing where set-up could supply the program.
// Answers are kept for a second, so that a long file costs few look-ups.
func Missing(t *Task, dir string) string {
	name := FirstProgram(t)
	if name == "" {
		return ""
	}
	search := programSearch{name: name, base: dir, dir: t.Dir, path: os.Getenv("PATH")}
	for _, variable := range t.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			search.path = path
		}
	}
	recentSearches.Lock()
	defer recentSearches.Unlock()
	if time.Since(recentSearches.since) > time.Second {
		recentSearches.since = time.Now()
		recentSearches.warnings = map[programSearch]string{}
		recentSearches.effects = map[*Setup]setupEffect{}
	}
	warning, ok := recentSearches.warnings[search]
	if !ok {
		warning = search.warning()
		recentSearches.warnings[search] = warning
	}
	if warning == "" {
		return ""
	}
	effect := t.Setup.effect(recentSearches.effects)
	if effect.addsPrograms || effect.movesDir && strings.Contains(name, "/") {
		return ""
	}
	return warning
}

// recentSearches holds the answers of the last second. A listing asks once for each
// task, nearly always about the same program, and PATH may lie on a slow file system.
// A second later the answers are dropped, so that a program which was just installed is found.
// It belongs to the package because callers hold only the task, and any goroutine may ask.
var recentSearches struct {
	sync.Mutex
	since    time.Time
	warnings map[programSearch]string
	effects  map[*Setup]setupEffect
}

// FirstProgram returns the program that a task starts with, or "" if it starts with anything else.
func FirstProgram(t *Task) string {
	if t.Problem != "" || t.Job() != nil {
		return ""
	}
	code := cmp.Or(t.Code(), t.Command)
	name, _, _ := strings.Cut(code, " ")
	if !shell.NeedsNoQuotes(name) || strings.Contains(name, "=") || name == "nohup" || strings.HasPrefix(code[len(name):], " (") {
		b, err := shell.Parse(code)
		if err != nil || len(b.Stmts) == 0 {
			return ""
		}
		s := b.Stmts[0]
		for c, ok := s.Cmd.(*syntax.BinaryCmd); ok; c, ok = s.Cmd.(*syntax.BinaryCmd) {
			s = c.X
		}
		args := shell.Args(s)
		name = shell.ArgAt(args, 0)
		if name == "nohup" {
			name = shell.ArgAt(args, 1)
		}
		if !shell.NeedsNoQuotes(name) || strings.Contains(b.Between(0, shell.End(s)), "PATH=") {
			return ""
		}
	}
	if syntax.IsKeyword(name) || setup.OtherBuiltins[name] || setup.Commands[name] || setup.CondaCommands[name] || os.Getenv("BASH_FUNC_"+name+"%%") != "" {
		return ""
	}
	return name
}

type programSearch struct{ name, base, dir, path string }

func (s programSearch) warning() string {
	dir, err := ResolvePath(s.base, s.dir)
	if err != nil || gpuOrID.MatchString(s.dir) {
		return ""
	}
	runs := func(path string) bool {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		_, err := exec.LookPath(path)
		return err == nil
	}
	name := text.Clip(s.name, 80)
	switch {
	case strings.Contains(s.name, "/"):
		if !runs(s.name) {
			return fmt.Sprintf("%s is not found, or is not executable; check the path and its mode", name)
		}
	case slices.ContainsFunc(filepath.SplitList(s.path), func(bin string) bool { return runs(filepath.Join(bin, s.name)) }):
	case runs(s.name):
		return fmt.Sprintf("%s is not found on PATH; write ./%s", name, name)
	default:
		return fmt.Sprintf("%s is not found on PATH; check its spelling, or activate its environment in the set-up", name)
	}
	return ""
}

// A setupEffect is how a chain of set-up may change what a program's name stands for.
type setupEffect struct{ movesDir, addsPrograms bool }

// effect works from the lowest line of the chain that is in known, and adds the rest to known.
func (s *Setup) effect(known map[*Setup]setupEffect) setupEffect {
	var unknown []*Setup
	var effect setupEffect
	for ; s != nil; s = s.Above {
		if e, ok := known[s]; ok {
			effect = e
			break
		}
		unknown = append(unknown, s)
	}
	for _, s := range slices.Backward(unknown) {
		changes := shell.ChangesOf(s.Code)
		effect.movesDir = effect.movesDir || changes.Dir
		effect.addsPrograms = effect.addsPrograms || changes.Programs
		known[s] = effect
	}
	return effect
}

package workcopy

import (
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/git"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/snapshot"
)

// This file closes the ways by which a task could reach the live code: its directory, a cd, an
// absolute path in its text or its variables, and Python's own paths, as an editable install sets them.

//go:embed sitecustomize.py
var pythonHook []byte

// followCd makes a cd into the project end in the copy, also in bash scripts that the task runs.
// It is one line, with no end, so that bash's messages count the task's lines as before.
const followCd = `__gq_stay() { local here there from=${OLDPWD-}; here=$(pwd -P); there=${GPUQUEUE_COPY-}${here#"${GPUQUEUE_PROJECT-}"}; ` +
	`if [[ ${GPUQUEUE_PROJECT-} && $here/ == "$GPUQUEUE_PROJECT"/* && $(builtin cd -P -- "$there" 2>/dev/null && pwd) == "$there" ]]; ` +
	`then builtin cd -- "$there"; OLDPWD=$from; fi; }; ` +
	`cd() { builtin cd "$@" && __gq_stay; }; pushd() { builtin pushd "$@" && __gq_stay; }; export -f __gq_stay cd pushd; `

// redirect turns a start toward the copy. code holds the snapshot's files and directories.
func (o Order) redirect(s Start, code map[string]bool) (Start, error) {
	hooks := filepath.Join(o.Place, "python")
	err := errors.Join(
		os.Mkdir(hooks, 0o777),
		os.WriteFile(filepath.Join(hooks, "sitecustomize.py"), pythonHook, 0o666),
		os.Symlink(filepath.Dir(o.copyRoot()), filepath.Join(o.Place, "parent")),
	)

	if rest, inside := strings.CutPrefix(git.Physical(s.Dir)+"/", o.Root+"/"); inside {
		if _, err := os.Stat(filepath.Join(o.copyRoot(), rest)); err == nil {
			s.Dir = filepath.Join(o.copyRoot(), rest)
		}
	}

	paths := pathsIn(s.Script)
	spellings := snapshot.Spellings(o.namesOfRoot(paths)...)
	isCode := func(path string) bool { return code[path] }
	turn := func(text string) string {
		var edits []shell.Edit
		for _, end := range snapshot.Mentions(text, spellings, isCode) {
			edits = append(edits, shell.InsertAt(end, o.wayIn()))
		}
		return shell.Apply(text, edits)
	}
	s.Script = followCd + o.warnOfScripts(paths, spellings, isCode) + keepHooks(turn(s.Script))

	pythonPath := hooks
	var env []string
	for _, variable := range s.Env {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case "PYTHONPATH":
			pythonPath = strings.TrimSuffix(hooks+":"+turn(value), ":")
		case "HOME":
			env = append(env, variable)
		case "PWD", "GPUQUEUE_PROJECT", "GPUQUEUE_COPY", "__gq_python":
		default:
			env = append(env, name+"="+turn(value))
		}
	}
	s.Env = append(env, "PWD="+s.Dir, "PYTHONPATH="+pythonPath, "__gq_python="+hooks, "GPUQUEUE_PROJECT="+o.Root, "GPUQUEUE_COPY="+o.copyRoot())
	return s, err
}

// plainName is a link beside the copy of the project, for one whose own path needs quotes.
const plainName = ".gpuqueue-project"

// wayIn is what to append to the project's path to reach the copy. It needs no quotes, so it fits into any word of a script.
func (o Order) wayIn() string {
	if way := strings.TrimPrefix(o.copyRoot(), o.Root); shell.NeedsNoQuotes(way) {
		return way
	}
	return strings.TrimPrefix(filepath.Join(o.Place, "parent", plainName), o.Root)
}

// keepHooks keeps Python's hook first in PYTHONPATH, wherever a script sets that.
func keepHooks(script string) string {
	const name, hooks = "PYTHONPATH", `"$__gq_python":`
	if !strings.Contains(script, name+"=") {
		return script
	}
	code, err := shell.Parse(script)
	if err != nil {
		return script // bash will say what is wrong
	}

	var offsets []int
	code.Walk(func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Assign:
			if n.Name != nil && n.Name.Value == name && n.Value != nil && !n.Append {
				offsets = append(offsets, shell.Offset(n.Value.Pos()))
			}
		case *syntax.CallExpr:
			for _, word := range n.Args {
				if n.Args[0].Lit() == "env" && strings.HasPrefix(code.Text[shell.Offset(word.Pos()):], name+"=") {
					offsets = append(offsets, shell.Offset(word.Pos())+len(name)+1)
				}
			}
		}
		return true
	})
	slices.Sort(offsets)

	var edits []shell.Edit
	for _, offset := range offsets {
		edits = append(edits, shell.InsertAt(offset, hooks))
	}
	return shell.Apply(code.Text, edits)
}

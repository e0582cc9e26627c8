package task

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/launcher"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// deviceMentions finds the device numbers in a command, and in the variables that it uses.
func (r *Reader) deviceMentions(t *Task, u *gpuUse) []launcher.Mention {
	if u == nil {
		return nil
	}
	mayName := launcher.MayNameDevice(t.Command) || strings.Contains(u.code.Text, "$") && r.setupNamesDevice(t.Setup)
	if !mayName {
		return nil
	}
	return launcher.FindMentions(u.withValues(func() *shell.Scope { return r.guessAfter(t) }))
}

// setupNamesDevice is launcher.MayNameDevice for a chain of set-up.
func (r *Reader) setupNamesDevice(last *Setup) bool {
	if r.memo.namesDevice == nil || len(r.memo.namesDevice) > 1000 {
		r.memo.namesDevice = map[*Setup]bool{}
	}
	var fresh []*Setup
	names := false
	for s := last; s != nil; s = s.Above {
		if known, ok := r.memo.namesDevice[s]; ok {
			names = known
			break
		}
		fresh = append(fresh, s)
	}
	for i, s := range slices.Backward(fresh) {
		names = names || launcher.MayNameDevice(s.Code)
		if i < 4 { // the next task shares one of the last few
			r.memo.namesDevice[s] = names
		}
	}
	return names
}

// withValues returns the code with its variables' likely values in their place. The names
// of assignments are left out, since gpu=3 picks no device until it is used. So are messages.
func (u *gpuUse) withValues(before func() *shell.Scope) string {
	var edits []shell.Edit
	u.code.Walk(func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Assign:
			if n.Name != nil {
				edits = append(edits, shell.ReplaceNode(n.Name, "_"))
			}
		case *syntax.CallExpr:
			if name := shell.ArgAt(n.Args, 0); name == "echo" || name == "printf" {
				edits = append(edits, shell.ReplaceNode(n, name))
				return false
			}
		case *syntax.ParamExp, *syntax.ArithmExp:
			word := &syntax.Word{Parts: []syntax.WordPart{n.(syntax.WordPart)}}
			if len(edits) < maxPlaces {
				edits = append(edits, shell.ReplaceNode(n, strings.Join(u.scopeAt(n, before()).PartialFields(word), " ")))
			}
			return false
		}
		return true
	})
	return shell.Apply(u.code.Text, edits)
}

func deviceWarnings(mentions []launcher.Mention, o *Options) []string {
	count := max(o.GPUs, 1)
	for _, m := range mentions {
		said := text.Line(text.Clip(m.Text, 40))
		switch {
		case o.NoMask && m.Index >= 0:
			return []string{said + " names a GPU that may be another's, since mask=no shows them all; write {gpu} for the number"}
		case !o.NoMask && m.Index >= count:
			return []string{fmt.Sprintf("%s is beyond the task's %s, counted from 0; use a lower number, or {gpu} with mask=no", said, text.Count(count, "GPU"))}
		case !o.NoMask && m.Text == "cuda:"+launcher.Assigned:
			return []string{"cuda:{gpu} counts all the machine's GPUs, but the task sees only its own; add mask=no, or write cuda:0"}
		}
	}
	return nil
}

// foreignWarnings names a container that is neither given the task's GPUs nor told of them.
func foreignWarnings(t *Task, u *gpuUse) []string {
	if u == nil || u.foreign == "" || t.GPUs == 0 || namesAssigned.MatchString(t.Command) {
		return nil
	}
	return []string{u.foreign + " uses the GPUs that its container has, which may be another's; use docker run, pass it {gpu}, or set gpus=0"}
}

var namesAssigned = regexp.MustCompile(`\{gpu\}|\$\{?` + pinVariable + `|(?:-e|--env)[ =]` + pinVariable + `\s`)

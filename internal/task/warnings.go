package task

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
)

// commandWarnings names what a command does that the queue cannot follow.
func commandWarnings(b *shell.Code) (warnings []string) {
	warn := func(warning string) {
		if !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	if shell.CountJobs(b.Stmts) > 1 {
		warn("the & jobs are one task and share its GPUs; give each a line of its own to spread them")
	}
	b.Walk(func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.CallExpr:
			if name := detaches(n.Args); name != "" {
				warn(name + " runs the work outside the queue, so the task ends at once and its GPUs count as free; queue the command itself")
			}
		case *syntax.DblQuoted:
			for _, part := range n.Parts {
				if lit, ok := part.(*syntax.Lit); ok && gpuOrID.MatchString(lit.Value) {
					warn(`{gpu} and {id} stay as they are inside quotes; close the quote before them, as in "runs/"{id}`)
				}
			}
		}
		return true
	})
	return warnings
}

// detaches returns the name of a program that hands its command to a server of its own.
func detaches(args []*syntax.Word) string {
	if len(args) == 0 {
		return ""
	}
	args = unwrapCall(args)
	hasFlag := func(letter string) bool {
		return slices.ContainsFunc(args[1:], func(w *syntax.Word) bool {
			flag := w.Lit()
			return strings.HasPrefix(flag, "-") && !strings.HasPrefix(flag, "--") && strings.Contains(flag, letter)
		})
	}
	name := shell.ProgramName(args[0])
	if name == "tsp" && !hasFlag("f") || name == "screen" && hasFlag("d") ||
		name == "tmux" && (hasFlag("d") || strings.HasPrefix(shell.ArgAt(args, 1), "send") || strings.HasPrefix(shell.ArgAt(args, 1), "new")) {
		return name
	}
	return ""
}

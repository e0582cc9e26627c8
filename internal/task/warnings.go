package task

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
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

// A deviceMention is a GPU that a command's arguments pick by number.
type deviceMention struct {
	text  string
	index int // -1 for {gpu}
}

// Flags such as --gpus and --devices are left out: as often as not they take a count.
var deviceArgument = regexp.MustCompile(`(?:\bcuda:|(?:^|\s)--?(?:gpu|gpu[-_]?ids?|device|device[-_]ids?)[ =]+["']?)(\d{1,4}(?:,\d{1,4})*\b|\{gpu\})`)

// mayNameDevice spares most commands the search for deviceArgument.
func mayNameDevice(code string) bool {
	return strings.Contains(code, "cuda:") || strings.Contains(code, "-gpu") || strings.Contains(code, "-device")
}

func findDeviceMentions(b *shell.Code) (mentions []deviceMention) {
	if !mayNameDevice(b.Text) {
		return nil
	}
	for _, m := range deviceArgument.FindAllStringSubmatch(b.Text, 100) {
		mention := deviceMention{strings.Trim(m[0], " \t\r\n\f"), -1}
		if strings.Contains(b.Text, "accelerate") && strings.HasPrefix(mention.text, "--gpu_ids") {
			continue // it is taken away at the start
		}
		for number := range strings.SplitSeq(m[1], ",") {
			if index, err := strconv.Atoi(number); err == nil {
				mention.index = max(mention.index, index)
			}
		}
		mentions = append(mentions, mention)
	}
	return mentions
}

func deviceWarnings(mentions []deviceMention, o *Options) []string {
	count := max(o.GPUs, 1)
	for _, m := range mentions {
		said := text.Clip(m.text, 40)
		switch {
		case o.NoMask && m.index >= 0:
			return []string{said + " names a GPU that may be another's, since mask=no shows them all; write {gpu} for the number"}
		case !o.NoMask && m.index >= count:
			return []string{fmt.Sprintf("%s is beyond the task's %s, counted from 0; use a lower number, or {gpu} with mask=no", said, text.Count(count, "GPU"))}
		case !o.NoMask && m.text == "cuda:{gpu}":
			return []string{"cuda:{gpu} counts all the machine's GPUs, but the task sees only its own; add mask=no, or write cuda:0"}
		}
	}
	return nil
}

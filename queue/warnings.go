package queue

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/text"
)

const loneReturn = "a carriage return stands inside the line; save the file with LF or CRLF line ends"

// lineProblem names what is wrong with a command that bash would take, but not as its writer meant.
func lineProblem(code string) string {
	switch {
	case strings.HasPrefix(code, "-"):
		return `the line starts with -, so it is no command; join it to the line above with a \, or name the file .yaml if it is a YAML list`
	case strings.HasPrefix(code, "```"):
		return "the line is a Markdown fence; remove it"
	case strings.HasPrefix(code, "$ ") || strings.HasPrefix(code, "% ") || strings.HasPrefix(code, ">>> "):
		return "the line starts with a prompt; remove its first word"
	case strings.Contains(code, "\r"):
		return loneReturn
	case strings.Contains(code, "\x00"):
		return "the line holds a NUL byte; remove it, or save the file as UTF-8"
	}
	return ""
}

// strayFlag names a line within a block that starts with a flag. The command above it would run without its arguments.
func strayFlag(b *bashCode) (problem string) {
	b.walk(func(n syntax.Node) bool {
		if call, ok := n.(*syntax.CallExpr); ok && strings.HasPrefix(argAt(call.Args, 0), "-") {
			problem = fmt.Sprintf(`bash would run %s as a command; end the line above with a \, or indent all lines alike under YAML's >`, clip(argAt(call.Args, 0)))
		}
		return problem == ""
	})
	return problem
}

// pastedText names a character outside quotes that looks like shell syntax and is not.
func pastedText(b *bashCode) (problem string) {
	if !strings.ContainsFunc(b.text, func(r rune) bool { return r > '~' || r == '#' || r < ' ' && r != '\n' && r != '\t' }) {
		return ""
	}
	b.unquoted(func(lit *syntax.Lit, opensWord bool) {
		previous := rune(0)
		if opensWord {
			previous = ' '
		}
		for i, r := range lit.Value {
			if problem == "" && previous != '\\' {
				problem = pastedRune(r, lit.Value[i+utf8.RuneLen(r):], previous)
			}
			previous = r
		}
	})
	return problem
}

func pastedRune(r rune, rest string, previous rune) string {
	next, _ := utf8.DecodeRuneInString(rest)
	switch {
	case r == '#' && strings.EqualFold(rest, "gq"):
		return "#gq is joined to the word before it; put a space between them"
	case r == '＃' && previous == ' ':
		return "＃ is a full-width sign, so it starts no comment; type a plain #"
	case strings.ContainsRune("“”‘’„", r) && (previous == ' ' || previous == '='):
		return fmt.Sprintf("%c is a typographic quote, which bash reads as a letter; type a plain \" or '", r)
	case strings.ContainsRune("–—−‑", r) && (previous == ' ' || previous == '-') && (next == '-' || next < utf8.RuneSelf && next > ' '):
		return fmt.Sprintf("%c is a typographic dash, so this is no flag; type - or --", r)
	case r != '\n' && r != '\t' && r != ' ' && (unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune("\u200b\u2060\ufeff", r)):
		return fmt.Sprintf("the command holds the invisible character %U, which bash reads as a letter; remove it or type a plain space", r)
	}
	return ""
}

// unquoted visits the literal text of words that is outside quotes and heredocs.
func (b *bashCode) unquoted(visit func(lit *syntax.Lit, opensWord bool)) {
	b.walk(func(n syntax.Node) bool { return visitUnquoted(n, visit) })
}

func visitUnquoted(n syntax.Node, visit func(*syntax.Lit, bool)) bool {
	inner := func(n syntax.Node) bool { return visitUnquoted(n, visit) }
	switch n := n.(type) {
	case *syntax.Redirect:
		if n.Op != syntax.Hdoc && n.Op != syntax.DashHdoc {
			syntax.Walk(n.Word, inner)
		}
		return false
	case *syntax.ParamExp:
		return false
	case *syntax.Word:
		for i, part := range n.Parts {
			if lit, ok := part.(*syntax.Lit); ok {
				visit(lit, i == 0)
			}
		}
	}
	return true
}

// checkTextTask looks for lines that were written for a script, where they would shape the lines around them.
func checkTextTask(b *bashCode) (problem string, warnings []string) {
	if slices.ContainsFunc(b.stmts, loopStartsJobs) {
		return "the loop would start all its & jobs at once on the same GPUs; add #gq each for one task per iteration", nil
	}
	if slices.ContainsFunc(b.stmts, func(s *syntax.Stmt) bool { _, ok := s.Cmd.(*syntax.ForClause); return ok }) {
		warnings = append(warnings, "the loop is one task, so its iterations run in turn; add #gq each for one task per iteration, or #gq task to keep it whole")
	}
	switch name := argAt(stmtArgs(b.stmts[0]), 0); {
	case len(b.stmts) > 1:
	case syntax.ValidName(name) && !shellCommands[name] && argAt(stmtArgs(b.stmts[0]), 1) == "=":
		return "bash would run " + text.Clip(name, 40) + " as a command; to set a variable, remove the spaces around =", nil
	case name == "sleep" || name == "exit":
		warnings = append(warnings, name+" is a task of its own and does not hold back the lines below; use wait, or remove the line")
	case localCommands[name]:
		warnings = append(warnings, name+" is a task of its own and does nothing for the lines below; add #gq setup")
	}
	return "", warnings
}

func loopStartsJobs(s *syntax.Stmt) (found bool) {
	syntax.Walk(s, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.ForClause:
			found = found || countJobs(n.Do) > 0
		case *syntax.WhileClause:
			found = found || countJobs(n.Do) > 0
		default:
			return !found
		}
		return false
	})
	return found
}

func countJobs(stmts []*syntax.Stmt) (jobs int) {
	for _, s := range stmts {
		syntax.Walk(s, func(n syntax.Node) bool {
			if s, ok := n.(*syntax.Stmt); ok && s.Background {
				jobs++
			}
			return true
		})
	}
	return jobs
}

func setupWarnings(b *bashCode) (warnings []string) {
	b.walk(func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.FuncDecl:
			return false
		case *syntax.CallExpr:
			name := argAt(n.Args, 0)
			return name != "eval" && name != "source" && name != "."
		case *syntax.ParamExp:
			if n.Param != nil && (n.Param.Value == "0" || n.Param.Value == "BASH_SOURCE") {
				warnings = []string{"$" + n.Param.Value + " does not name this file, since each task runs in a shell of its own; write the path out"}
			}
		case *syntax.CmdSubst:
			if warnings == nil && (len(n.Stmts) != 1 || argAt(stmtArgs(n.Stmts[0]), 0) != "seq") {
				warnings = []string{"$(...) in set-up runs anew for each task below, and may give each another value; write the value out, or add #gq setup to accept that"}
			}
		}
		return true
	})
	return warnings
}

// commandWarnings names what a command does that the queue cannot follow.
func commandWarnings(b *bashCode) (warnings []string) {
	warn := func(warning string) {
		if !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	if countJobs(b.stmts) > 1 {
		warn("the & jobs are one task and share its GPUs; give each a line of its own to spread them")
	}
	b.walk(func(n syntax.Node) bool {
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
	name := programName(args[0])
	if name == "tsp" && !hasFlag("f") || name == "screen" && hasFlag("d") ||
		name == "tmux" && (hasFlag("d") || strings.HasPrefix(argAt(args, 1), "send") || strings.HasPrefix(argAt(args, 1), "new")) {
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

func findDeviceMentions(b *bashCode) (mentions []deviceMention) {
	if !strings.Contains(b.text, "cuda:") && !strings.Contains(b.text, "-gpu") && !strings.Contains(b.text, "-device") {
		return nil
	}
	for _, m := range deviceArgument.FindAllStringSubmatch(b.text, 100) {
		mention := deviceMention{strings.Trim(m[0], " \t\r\n\f"), -1}
		if strings.Contains(b.text, "accelerate") && strings.HasPrefix(mention.text, "--gpu_ids") {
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

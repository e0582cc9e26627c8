package task

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// A scriptWriter turns a task into bash by small edits to the user's own text.
type scriptWriter struct {
	task    *Task
	launch  Launch
	body    strings.Builder
	prelude prelude
	keeper  keeper
	defined shell.Scope // by the set-up so far
	argv    []string    // see Program.Argv
}

func (w *scriptWriter) script() string {
	body := w.body.String()
	head := w.prelude.String() + w.keeper.head()
	if strings.Contains(head, assignedGPUs) || strings.Contains(body, assignedPrefix) {
		// It is exported for pins inside bash -c. The runner's value comes first: it may be UUIDs.
		head = fmt.Sprintf("export __gq_gpus=\"${%s-%s}\"\n", pinVariable, text.Ints(w.launch.GPUs)) + head
	}
	return head + body
}

// restorePin undoes what a sourced file or an activation did to the assignment.
func (w *scriptWriter) restorePin() string {
	restore := fmt.Sprintf(`export %s="%s"`, pinVariable, assignedGPUs)
	if w.task.NoMask {
		return fmt.Sprintf("[[ ! -v %s ]] || %s", pinVariable, restore)
	}
	return restore
}

// restoreAfter undoes what one statement does to the assignment, and keeps its status.
func (w *scriptWriter) restoreAfter(s *syntax.Stmt) []shell.Edit {
	start, end := shell.Span(s)
	return []shell.Edit{shell.InsertAt(start, " { "), shell.InsertAt(end, "; __gq_status=$?; "+w.restorePin()+"; ((__gq_status == 0)) || (exit $__gq_status); }")}
}

func (w *scriptWriter) addSetup(code string) error {
	b, err := shell.Parse(TrimCommand(code))
	if err != nil {
		return err
	}
	var edits []shell.Edit
	for _, s := range b.Stmts {
		if _, defines := s.Cmd.(*syntax.FuncDecl); defines || s.Background {
			continue
		}
		if shell.ArgAt(shell.Args(s), 0) == "alias" {
			w.body.WriteString("shopt -s expand_aliases\n")
		}
		start, end := shell.Span(s)
		w.prelude |= needFail
		edits = append(edits, shell.InsertAt(end, " || __gq_fail "+shell.Word(text.Line(text.Clip(b.Between(start, end), 200)))))
		edits = append(edits, setup.AnswerEdits(s, &w.defined)...)
	}
	w.defined.Follow(b, b.Stmts...)
	w.body.WriteString(shell.Apply(b.Text, append(edits, w.edits(b, true)...)) + "\n")
	return nil
}

func (w *scriptWriter) addCommand(code string) error {
	b, err := shell.Parse(code)
	if err == nil && strings.TrimSpace(w.launch.Append) != "" {
		b, err = withArguments(b, strings.TrimSpace(w.launch.Append))
	}
	if err != nil {
		return err
	}
	// The last job needs no &, which would also make it deaf to SIGINT.
	if n := len(b.Stmts); n > 0 && b.Stmts[n-1].Background {
		at := shell.Offset(b.Stmts[n-1].Semicolon)
		b.Stmts[n-1].Background = false
		b.Text = b.Text[:at] + " " + b.Text[at+1:]
	}
	edits := w.edits(b, false)
	if len(b.Stmts) == 1 && !b.Stmts[0].Negated && !strings.Contains(code, "setsid") {
		if args := shell.Args(b.Stmts[0]); len(args) > 0 && !callsHelper(edits, args[0]) {
			untouched := w.body.Len() == 0 && w.prelude == 0 && len(edits) == 0 && w.launch.Append == ""
			exec := w.execWord(shell.ArgAt(args, 0))
			if untouched && exec != "" && len(b.Stmts[0].Cmd.(*syntax.CallExpr).Assigns) == 0 {
				w.argv = plainWords(code)
			}
			edits = append(edits, shell.InsertAt(shell.Offset(args[0].Pos()), exec))
		}
	}
	w.body.WriteString(shell.Apply(b.Text, edits))
	switch all := w.body.String(); {
	case w.prelude&needJobs != 0 && (!strings.Contains(all, "trap") || !strings.Contains(all, "kill")):
		// The user's own trap may have replaced ours. If it could be the one to stop the jobs, waiting first would hang.
		w.body.WriteString("\n__gq_finish end")
	case w.prelude&needJobs != 0:
		w.body.WriteString("\n__gq_end")
	case strings.Contains(code, "setsid"):
		// In the place of bash it would lead the session, and then it forks and returns at once.
		w.body.WriteString("\nexit")
	}
	return nil
}

// plainWords returns the words of code if bash would pass each on as it stands, and else nil.
func plainWords(code string) []string {
	words := strings.FieldsFunc(code, func(r rune) bool { return r == ' ' })
	if slices.ContainsFunc(words, func(word string) bool { return !shell.NeedsNoQuotes(word) }) {
		return nil
	}
	return words
}

// execWord returns what goes before a task's only command so that bash gives way to it, which saves a fork.
// Bash stays where it may have more to do, and to report a program that is not found in its usual words.
func (w *scriptWriter) execWord(name string) string {
	before := w.body.String()
	if !shell.NeedsNoQuotes(name) || name[0] == '-' || setup.OtherBuiltins[name] || setup.Commands[name] || w.prelude&(needJobs|mayNeedConda) != 0 ||
		strings.Contains(before, "trap") || strings.Contains(before, "alias") || strings.Contains(before, "IFS") {
		return ""
	}
	fmt.Fprintf(&w.body, "{ declare -F '%[1]s' || ! type -P '%[1]s'; } >/dev/null && __gq_exec= || __gq_exec=exec\n", name)
	return "$__gq_exec "
}

// edits returns all the changes to one piece of set-up, or to the command.
func (w *scriptWriter) edits(b *shell.Code, inSetup bool) (edits []shell.Edit) {
	if strings.Contains(b.Text, "activate") && (strings.Contains(b.Text, "conda") || strings.Contains(b.Text, "mamba")) {
		w.prelude |= needConda
	}
	ownStatuses := strings.Contains(b.Text, "PIPESTATUS") // judging a pipe would overwrite them
	stages := map[*syntax.Stmt]bool{}
	b.Walk(func(n syntax.Node) bool {
		if c, ok := n.(*syntax.CmdSubst); ok && c.Backquotes {
			return false
		}
		s, ok := n.(*syntax.Stmt)
		if !ok {
			return true
		}
		if s.Background {
			edits = append(edits, w.jobEdits(s)...)
		}
		if pipe := shell.AsPipe(s); pipe != nil && !ownStatuses {
			stages[pipe.X] = true
			stages[pipe.Y] = true
			if !stages[s] {
				start, end := shell.Span(s)
				w.prelude |= needPipe
				edits = append(edits, shell.InsertAt(start, " { "), shell.InsertAt(end, `; __gq_pipe "${PIPESTATUS[@]}"; }`))
			}
		}
		if assignsUnseen(s) {
			edits = append(edits, w.restoreAfter(s)...)
		}
		switch shell.ArgAt(shell.Args(s), 0) {
		case "source", ".":
			edits = append(edits, w.sourceEdits(s, inSetup)...)
		case "module", "ml":
			w.prelude |= needModule
		}
		return true
	})
	if n := len(b.Stmts); n > 0 && !inSetup {
		edits = append(edits, finishSubshell(b.Stmts[n-1])...)
	}
	for _, e := range w.keeper.keep(b) {
		if strings.HasPrefix(e.With, helperPrefix) {
			edits = slices.Insert(edits, 0, e) // so that it stands inside any braces that open at its place
		} else {
			edits = append(edits, e)
		}
	}
	return append(edits, w.placeholderEdits(b)...)
}

func (w *scriptWriter) jobEdits(s *syntax.Stmt) []shell.Edit {
	w.prelude |= needJobs
	at := shell.Offset(s.Semicolon)
	return append(finishSubshell(s), shell.Replace(at, at+1, "& __gq_job;"))
}

// finishSubshell makes a subshell wait for its jobs. It is only for one that holds
// nothing up, since `(server &); client` must go on to the client.
func finishSubshell(s *syntax.Stmt) []shell.Edit {
	if c, ok := s.Cmd.(*syntax.BinaryCmd); ok {
		return finishSubshell(c.Y)
	}
	if c, ok := s.Cmd.(*syntax.Subshell); ok && shell.CountJobs(c.Stmts) > 0 {
		end := "__gq_end )"
		if last := c.Stmts[len(c.Stmts)-1]; !last.Semicolon.IsValid() && last.End().Line() == c.Rparen.Line() {
			end = "; " + end
		}
		return []shell.Edit{
			shell.Replace(shell.Offset(c.Lparen), shell.Offset(c.Lparen)+1, "( trap __gq_finish EXIT; "),
			shell.Replace(shell.Offset(c.Rparen), shell.Offset(c.Rparen)+1, " "+end),
		}
	}
	return nil
}

// sourceEdits keeps a sourced file from changing the assignment and, in set-up, from failing by its last status.
func (w *scriptWriter) sourceEdits(s *syntax.Stmt, inSetup bool) []shell.Edit {
	w.prelude |= mayNeedConda
	start, end := shell.Span(s)
	if !inSetup {
		return w.restoreAfter(s)
	}
	args := shell.Args(s)
	last := args[len(args)-1]
	_, piped := last.Parts[0].(*syntax.ProcSubst) // it would be closed before it is read
	if piped || start != shell.Offset(args[0].Pos()) || len(s.Redirs) > 0 && last.End().After(s.Redirs[0].Pos()) {
		return []shell.Edit{shell.InsertAt(start, " { "), shell.InsertAt(end, " || :; }")}
	}
	w.prelude |= needSource
	return []shell.Edit{
		shell.ReplaceNode(args[0], "{ __gq_source"),
		shell.InsertAt(shell.Offset(last.End()), `; source ${__gq_args[@]+"${__gq_args[@]}"} || [[ $__gq_found ]]; }`),
	}
}

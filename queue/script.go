package queue

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/text"
)

// A scriptWriter turns a task into bash by small edits to the user's own text.
type scriptWriter struct {
	task    *Task
	launch  Launch
	body    strings.Builder
	prelude prelude
	argv    []string // see Program.Argv
}

func (w *scriptWriter) script() string {
	body := w.body.String()
	head := w.prelude.String()
	if strings.Contains(body, assignedGPUs) {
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

func (w *scriptWriter) addSetup(code string) error {
	b, err := parseBash(trimCommand(code))
	if err != nil {
		return err
	}
	var edits []codeEdit
	for _, s := range b.stmts {
		if _, defines := s.Cmd.(*syntax.FuncDecl); defines || s.Background {
			continue
		}
		if argAt(stmtArgs(s), 0) == "alias" {
			w.body.WriteString("shopt -s expand_aliases\n")
		}
		start, end := stmtSpan(s)
		w.prelude |= needFail
		edits = append(edits, insertAt(end, " || __gq_fail "+quoteWord(text.Line(text.Clip(b.between(start, end), 200)))))
		if test := guardOf(s); test != nil { // a guard that says no is no failure
			edits = append(edits, insertAt(offset(test.Pos()), "if "), codeEdit{stmtEnd(test), stmtEnd(test), "; then :"}, insertAt(end, "; fi"))
		}
	}
	w.body.WriteString(applyEdits(b.text, append(edits, w.edits(b, true)...)) + "\n")
	return nil
}

// guardOf returns the test that a statement such as `[ -f x ] && . x` starts with.
func guardOf(s *syntax.Stmt) *syntax.Stmt {
	c, ok := s.Cmd.(*syntax.BinaryCmd)
	switch {
	case !ok || c.Op != syntax.AndStmt:
		return nil
	case isTest(c.X) && isSetup(c.Y):
		return c.X
	}
	return guardOf(c.X)
}

func (w *scriptWriter) addCommand(code string) error {
	if w.launch.Append == "" && !strings.Contains(code, "{") && isOrdinary(code, nil) {
		name, _, _ := strings.Cut(code, " ")
		alone := w.body.Len() == 0 && w.prelude == 0
		exec := w.execWord(name)
		if words := strings.FieldsFunc(code, func(r rune) bool { return r == ' ' }); alone && exec != "" && !strings.Contains(name, "=") &&
			!slices.ContainsFunc(words, func(word string) bool { return !needsNoQuotes(word) }) {
			w.argv = words
		}
		w.body.WriteString(exec + code)
		return nil
	}
	b, err := parseBash(code)
	if err == nil && strings.TrimSpace(w.launch.Append) != "" {
		b, err = withArguments(b, strings.TrimSpace(w.launch.Append))
	}
	if err != nil {
		return err
	}
	// The last job needs no &, which would also make it deaf to SIGINT.
	if n := len(b.stmts); n > 0 && b.stmts[n-1].Background {
		at := offset(b.stmts[n-1].Semicolon)
		b.stmts[n-1].Background, b.text = false, b.text[:at]+" "+b.text[at+1:]
	}
	edits := w.edits(b, false)
	if len(b.stmts) == 1 && !b.stmts[0].Negated && !strings.Contains(code, "setsid") {
		if args := stmtArgs(b.stmts[0]); len(args) > 0 {
			edits = append(edits, insertAt(offset(args[0].Pos()), w.execWord(argAt(args, 0))))
		}
	}
	w.body.WriteString(applyEdits(b.text, edits))
	switch all := w.body.String(); {
	case w.prelude&needJobs != 0 && (!strings.Contains(all, "trap") || !strings.Contains(all, "kill")):
		// The user's own trap may have replaced ours. If it could be the one to stop the jobs, waiting first would hang.
		w.body.WriteString("\n__gq_finish")
	case strings.Contains(code, "setsid"):
		// In the place of bash it would lead the session, and then it forks and returns at once.
		w.body.WriteString("\nexit")
	}
	return nil
}

// execWord returns what goes before a task's only command so that bash gives way to it, which saves a fork.
// Bash stays where it may have more to do, and to report a program that is not found in its usual words.
func (w *scriptWriter) execWord(name string) string {
	before := w.body.String()
	if !needsNoQuotes(name) || name[0] == '-' || shellCommands[name] || setupCommands[name] || w.prelude&(needJobs|mayNeedConda) != 0 ||
		strings.Contains(before, "trap") || strings.Contains(before, "alias") || strings.Contains(before, "IFS") {
		return ""
	}
	fmt.Fprintf(&w.body, "{ declare -F '%[1]s' || ! type -P '%[1]s'; } >/dev/null && __gq_exec= || __gq_exec=exec\n", name)
	return "$__gq_exec "
}

// edits returns all the changes to one piece of set-up, or to the command.
func (w *scriptWriter) edits(b *bashCode, inSetup bool) (edits []codeEdit) {
	if strings.Contains(b.text, "activate") && (strings.Contains(b.text, "conda") || strings.Contains(b.text, "mamba")) {
		w.prelude |= needConda
	}
	ownStatuses := strings.Contains(b.text, "PIPESTATUS") // judging a pipe would overwrite them
	stages := map[*syntax.Stmt]bool{}
	b.walk(func(n syntax.Node) bool {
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
		if pipe := asPipe(s); pipe != nil && !ownStatuses {
			stages[pipe.X], stages[pipe.Y] = true, true
			if !stages[s] {
				start, end := stmtSpan(s)
				w.prelude |= needPipe
				edits = append(edits, insertAt(start, " { "), insertAt(end, `; __gq_pipe "${PIPESTATUS[@]}"; }`))
			}
		}
		switch argAt(stmtArgs(s), 0) {
		case "source", ".":
			edits = append(edits, w.sourceEdits(s, inSetup)...)
		case "module", "ml":
			w.prelude |= needModule
		}
		return true
	})
	if n := len(b.stmts); n > 0 && !inSetup {
		edits = append(edits, finishSubshell(b.stmts[n-1])...)
	}
	edits = append(edits, findGPUUse(b, b.stmts).edits(w.task, w.launch, `"`)...)
	return append(edits, w.placeholderEdits(b)...)
}

func (w *scriptWriter) jobEdits(s *syntax.Stmt) []codeEdit {
	w.prelude |= needJobs
	at := offset(s.Semicolon)
	return append(finishSubshell(s), codeEdit{at, at + 1, "& __gq_job;"})
}

// finishSubshell makes a subshell wait for its jobs. It is only for one that holds
// nothing up, since `(server &); client` must go on to the client.
func finishSubshell(s *syntax.Stmt) []codeEdit {
	if c, ok := s.Cmd.(*syntax.BinaryCmd); ok {
		return finishSubshell(c.Y)
	}
	if c, ok := s.Cmd.(*syntax.Subshell); ok && countJobs(c.Stmts) > 0 {
		return []codeEdit{{offset(c.Lparen), offset(c.Lparen) + 1, "( trap __gq_finish EXIT; "}}
	}
	return nil
}

// sourceEdits keeps a sourced file from changing the assignment and, in set-up, from failing by its last status.
func (w *scriptWriter) sourceEdits(s *syntax.Stmt, inSetup bool) []codeEdit {
	w.prelude |= mayNeedConda
	start, end := stmtSpan(s)
	if !inSetup {
		return []codeEdit{insertAt(start, " { "), insertAt(end, "; __gq_status=$?; "+w.restorePin()+"; ((__gq_status == 0)) || (exit $__gq_status); }")}
	}
	args := stmtArgs(s)
	last := args[len(args)-1]
	_, piped := last.Parts[0].(*syntax.ProcSubst) // it would be closed before it is read
	if piped || start != offset(args[0].Pos()) || len(s.Redirs) > 0 && last.End().After(s.Redirs[0].Pos()) {
		return []codeEdit{insertAt(start, " { "), insertAt(end, " || :; }")}
	}
	w.prelude |= needSource
	return []codeEdit{
		replaceNode(args[0], "{ __gq_source"),
		insertAt(offset(last.End()), `; source "${__gq_args[@]}" || [[ $__gq_found ]]; }`),
	}
}

// placeholderEdits fills in {gpu} and {id} outside quotes.
func (w *scriptWriter) placeholderEdits(b *bashCode) (edits []codeEdit) {
	if !gpuOrID.MatchString(b.text) {
		return nil
	}
	values := map[string]string{"{id}": strconv.FormatInt(w.task.ID, 10), "{gpu}": text.Ints(w.launch.GPUs)}
	if w.launch.Cluster {
		values["{gpu}"] = `"` + assignedGPUs + `"`
	} else if len(w.launch.GPUs) == 0 {
		values["{gpu}"] = `""`
	}
	b.unquoted(func(lit *syntax.Lit, _ bool) {
		at, source := offset(lit.Pos()), b.source(lit)
		for _, m := range gpuOrID.FindAllStringIndex(source, -1) {
			if m[0] == 0 || source[m[0]-1] != '\\' {
				edits = append(edits, codeEdit{at + m[0], at + m[1], values[source[m[0]:m[1]]]})
			}
		}
	})
	b.walk(func(n syntax.Node) bool { // to bash, {id}>out would name a descriptor
		if r, ok := n.(*syntax.Redirect); ok && r.N != nil && values[r.N.Value] != "" {
			edits = append(edits, replaceNode(r.N, values[r.N.Value]+" "))
		}
		return true
	})
	return edits
}

// withArguments adds arguments to the commands that do the work of b, before their
// redirections. In a pipe that is the first such command. If there is none, it is the first after any set-up.
func withArguments(b *bashCode, arguments string) (*bashCode, error) {
	probe, err := parseBash(": " + arguments)
	if err != nil || len(probe.stmts) != 1 || len(stmtArgs(probe.stmts[0])) == 0 || offset(probe.stmts[0].Cmd.End()) != len(probe.text) {
		return nil, errors.New("--append takes only arguments; close its quotes, and quote any of ; & | < > #")
	}
	var calls [][]*syntax.Word
	var others []*syntax.Word
	var visit func(stmts ...*syntax.Stmt)
	visit = func(stmts ...*syntax.Stmt) {
		for _, s := range stmts {
			args := stmtArgs(s)
			if len(args) > 0 && doesWork(args) {
				calls = append(calls, args)
			} else if len(args) > 0 && others == nil && !isSetupCall(args) && !isTest(s) {
				others = args
			}
			before := len(calls)
			for _, inner := range innerStmts(s) {
				if len(calls) == before || asPipe(s) == nil {
					visit(inner)
				}
			}
		}
	}
	if visit(b.stmts...); calls == nil && others != nil {
		calls = append(calls, others)
	}
	var edits []codeEdit
	for _, args := range calls {
		edits = append(edits, insertAt(offset(args[len(args)-1].End()), " "+arguments))
	}
	return parseBash(applyEdits(b.text, edits))
}

// innerStmts returns the statements that a compound one runs, without its conditions.
func innerStmts(s *syntax.Stmt) (stmts []*syntax.Stmt) {
	switch c := s.Cmd.(type) {
	case *syntax.BinaryCmd:
		return []*syntax.Stmt{c.X, c.Y}
	case *syntax.Block:
		return c.Stmts
	case *syntax.Subshell:
		return c.Stmts
	case *syntax.ForClause:
		return c.Do
	case *syntax.WhileClause:
		return c.Do
	case *syntax.TimeClause:
		return slices.DeleteFunc([]*syntax.Stmt{c.Stmt}, func(s *syntax.Stmt) bool { return s == nil })
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			stmts = append(stmts, c.Then...)
		}
	case *syntax.CaseClause:
		for _, item := range c.Items {
			stmts = append(stmts, item.Stmts...)
		}
	}
	return stmts
}

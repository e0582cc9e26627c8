package queue

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// unknownPart stands for text that only running the task would give.
const unknownPart = "\uffff"

// A foresight is what can be told of a task's shell before it runs: its directory and literal variables.
type foresight struct {
	vars    map[string]string // with PWD
	pushed  []string
	sourced bool // other code has run, so inherited variables may have changed
	guessed bool // the expansion under way has met something unknown
}

func foresee(t *Task, r *reader) *foresight {
	dir, err := filepath.Abs(r.dir)
	if err != nil {
		dir = unknownPart
	}
	f := &foresight{vars: map[string]string{"PWD": dir, "IFS": " \t\n"}}
	if rest, ok := strings.CutPrefix(t.Dir, "~"); ok && (rest == "" || rest[0] == '/') {
		f.cd(f.lookup("HOME") + rest)
	} else {
		f.cd(t.Dir)
	}
	for _, v := range t.Env {
		name, value, _ := strings.Cut(v, "=")
		f.vars[name] = value
	}
	var codes []string
	for s := t.setup; s != nil; s = s.above {
		codes = append(codes, s.code)
	}
	for _, code := range slices.Backward(codes) {
		if file, err := syntax.NewParser().Parse(strings.NewReader(code), ""); err == nil {
			f.follow(file.Stmts...)
		}
	}
	return f
}

func (f *foresight) follow(stmts ...*syntax.Stmt) {
	for _, s := range stmts {
		switch cmd := s.Cmd.(type) {
		case *syntax.BinaryCmd:
			f.follow(cmd.X)
			if cmd.Op == syntax.AndStmt {
				f.follow(cmd.Y)
			}
		case *syntax.Block:
			f.follow(cmd.Stmts...)
		case *syntax.DeclClause:
			f.assign(cmd.Args)
		case *syntax.CallExpr:
			if len(cmd.Args) == 0 {
				f.assign(cmd.Assigns)
			} else {
				f.call(cmd.Args[0].Lit(), cmd.Args[1:])
			}
		case *syntax.FuncDecl, *syntax.Subshell:
		default: // what a condition or loop does is anyone's guess
			syntax.Walk(s, func(node syntax.Node) bool {
				if a, ok := node.(*syntax.Assign); ok && a.Name != nil {
					f.vars[a.Name.Value] = unknownPart
				} else if s, ok := node.(*syntax.Stmt); ok && slices.Contains([]string{"cd", "pushd", "popd"}, stmtName(s)) {
					f.vars["PWD"] = unknownPart
				}
				return true
			})
		}
	}
}

func (f *foresight) assign(assigns []*syntax.Assign) {
	for _, a := range assigns {
		if a.Name == nil || a.Naked {
			continue
		}
		value := unknownPart
		if a.Array == nil && a.Index == nil && !a.Append {
			value = f.expand(func(cfg *expand.Config) ([]string, error) {
				s, err := expand.Literal(cfg, a.Value)
				return []string{s}, err
			})[0]
		}
		if len(value) > 4<<10 { // each line could double it
			value = unknownPart
		}
		f.vars[a.Name.Value] = value
	}
}

func (f *foresight) call(name string, words []*syntax.Word) {
	var args []string
	if name == "cd" || name == "pushd" || name == "unset" {
		for _, word := range words {
			args = append(args, f.fields(word)...)
		}
		args = slices.DeleteFunc(args, func(arg string) bool { return len(arg) > 1 && arg[0] == '-' })
	}
	switch name {
	case "pushd":
		f.pushed = append(f.pushed, f.vars["PWD"])
		f.cd(append(args, unknownPart)[0])
	case "cd":
		f.cd(append(args, f.lookup("HOME"))[0])
	case "popd":
		if n := len(f.pushed) - 1; n >= 0 {
			f.cd(f.pushed[n])
			f.pushed = f.pushed[:n]
		}
	case "unset":
		for _, arg := range args {
			f.vars[arg] = ""
		}
	case "source", ".", "eval", "module", "conda":
		f.sourced = true
	}
}

func (f *foresight) cd(to string) {
	if to == "-" {
		to = f.lookup("OLDPWD")
	}
	f.vars["OLDPWD"], f.vars["PWD"] = f.vars["PWD"], f.resolve(to)
}

// resolve makes a path absolute; the result is unknownPart if it cannot be told.
func (f *foresight) resolve(path string) string {
	if !filepath.IsAbs(path) {
		path = f.vars["PWD"] + "/" + path
	}
	if strings.Contains(path, unknownPart) {
		return unknownPart
	}
	return filepath.Clean(path)
}

func (f *foresight) lookup(name string) string {
	value, ok := f.vars[name]
	perTask := strings.HasPrefix(name, "GPUQUEUE_") || strings.HasPrefix(name, "SLURM_") || name == "CUDA_VISIBLE_DEVICES" || name == "MASTER_PORT"
	if !ok && (name == "HOME" || name == "USER" || !f.sourced && !perTask) {
		value, ok = os.LookupEnv(name)
	}
	if !ok {
		value = unknownPart
	}
	f.guessed = f.guessed || strings.Contains(value, unknownPart)
	return value
}

// fields expands a word as bash will. Fields that may come out otherwise hold unknownPart.
func (f *foresight) fields(word *syntax.Word) []string {
	return f.expand(func(cfg *expand.Config) (fields []string, err error) {
		for field, err := range expand.FieldsSeq(cfg, word) {
			if fields = append(fields, field); err != nil || len(fields) > 100 {
				return []string{unknownPart}, err
			}
		}
		return fields, nil
	})
}

func (f *foresight) expand(with func(*expand.Config) ([]string, error)) []string {
	f.guessed = false
	fields, err := with(&expand.Config{
		Env: foreseenEnviron{f},
		CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error {
			_, err := io.WriteString(w, unknownPart)
			return err
		},
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return unknownPart, nil },
	})
	if err != nil || f.guessed && len(fields) == 0 {
		return []string{unknownPart}
	}
	if f.guessed { // ${#x} and the like leave no trace of their own
		fields[len(fields)-1] += unknownPart
	}
	return fields
}

type foreseenEnviron struct{ *foresight }

func (e foreseenEnviron) Get(name string) expand.Variable {
	if name == "PWD" && e.vars[name] == unknownPart {
		// Every expansion asks for it, whether the word names it or not.
		return expand.Variable{Set: true, Kind: expand.String, Str: unknownPart}
	}
	if strings.HasPrefix(name, "HOME ") { // ~user, which the library looks up itself
		return expand.Variable{}
	}
	return expand.Variable{Set: true, Kind: expand.String, Str: e.lookup(name)}
}

func (foreseenEnviron) Each(func(string, expand.Variable) bool) {}

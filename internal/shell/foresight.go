package shell

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Unknown stands for text that only running the task would give.
const Unknown = "\uffff"

// A Foresight is what can be told of a task's shell before it runs: its directory and literal variables.
type Foresight struct {
	Vars    map[string]string // with PWD
	pushed  []string
	sourced bool // other code has run, so inherited variables may have changed
	guessed bool // the expansion under way has met something unknown
}

// Foresee follows a shell that starts in taskDir, which may be relative to base, and runs the set-up.
func Foresee(base, taskDir string, env, setup []string) *Foresight {
	dir, err := filepath.Abs(base)
	if err != nil {
		dir = Unknown
	}
	f := &Foresight{Vars: map[string]string{"PWD": dir, "IFS": " \t\n"}}
	if rest, ok := strings.CutPrefix(taskDir, "~"); ok && (rest == "" || rest[0] == '/') {
		f.cd(f.lookup("HOME") + rest)
	} else {
		f.cd(taskDir)
	}
	for _, v := range env {
		name, value, _ := strings.Cut(v, "=")
		f.Vars[name] = value
	}
	for _, code := range setup {
		if file, err := syntax.NewParser().Parse(strings.NewReader(code), ""); err == nil {
			f.Follow(file.Stmts...)
		}
	}
	return f
}

func (f *Foresight) Follow(stmts ...*syntax.Stmt) {
	for _, s := range stmts {
		switch cmd := s.Cmd.(type) {
		case *syntax.BinaryCmd:
			f.Follow(cmd.X)
			if cmd.Op == syntax.AndStmt {
				f.Follow(cmd.Y)
			}
		case *syntax.Block:
			f.Follow(cmd.Stmts...)
		case *syntax.DeclClause:
			f.Assign(cmd.Args)
		case *syntax.CallExpr:
			if len(cmd.Args) == 0 {
				f.Assign(cmd.Assigns)
			} else {
				f.call(cmd.Args[0].Lit(), cmd.Args[1:])
			}
		case *syntax.FuncDecl, *syntax.Subshell:
		default: // what a condition or loop does is anyone's guess
			syntax.Walk(s, func(node syntax.Node) bool {
				if a, ok := node.(*syntax.Assign); ok && a.Name != nil {
					f.Vars[a.Name.Value] = Unknown
				} else if s, ok := node.(*syntax.Stmt); ok && slices.Contains([]string{"cd", "pushd", "popd"}, CommandName(s)) {
					f.Vars["PWD"] = Unknown
				}
				return true
			})
		}
	}
}

func (f *Foresight) Assign(assigns []*syntax.Assign) {
	for _, a := range assigns {
		if a.Name == nil || a.Naked {
			continue
		}
		value := Unknown
		if a.Array == nil && a.Index == nil && !a.Append {
			value = f.expand(func(cfg *expand.Config) ([]string, error) {
				s, err := expand.Literal(cfg, a.Value)
				return []string{s}, err
			})[0]
		}
		if len(value) > 4<<10 { // each line could double it
			value = Unknown
		}
		f.Vars[a.Name.Value] = value
	}
}

func (f *Foresight) call(name string, words []*syntax.Word) {
	var args []string
	if name == "cd" || name == "pushd" || name == "unset" {
		for _, word := range words {
			args = append(args, f.Fields(word)...)
		}
		args = slices.DeleteFunc(args, func(arg string) bool { return len(arg) > 1 && arg[0] == '-' })
	}
	switch name {
	case "pushd":
		f.pushed = append(f.pushed, f.Vars["PWD"])
		f.cd(append(args, Unknown)[0])
	case "cd":
		f.cd(append(args, f.lookup("HOME"))[0])
	case "popd":
		if n := len(f.pushed) - 1; n >= 0 {
			f.cd(f.pushed[n])
			f.pushed = f.pushed[:n]
		}
	case "unset":
		for _, arg := range args {
			f.Vars[arg] = ""
		}
	case "source", ".", "eval", "module", "conda":
		f.sourced = true
	}
}

func (f *Foresight) cd(to string) {
	if to == "-" {
		to = f.lookup("OLDPWD")
	}
	f.Vars["OLDPWD"], f.Vars["PWD"] = f.Vars["PWD"], f.Resolve(to)
}

// Resolve makes a path absolute; the result is unknownPart if it cannot be told.
func (f *Foresight) Resolve(path string) string {
	if !filepath.IsAbs(path) {
		path = f.Vars["PWD"] + "/" + path
	}
	if strings.Contains(path, Unknown) {
		return Unknown
	}
	return filepath.Clean(path)
}

func (f *Foresight) lookup(name string) string {
	value, ok := f.Vars[name]
	perTask := strings.HasPrefix(name, "GPUQUEUE_") || strings.HasPrefix(name, "SLURM_") || name == "CUDA_VISIBLE_DEVICES" || name == "MASTER_PORT"
	if !ok && (name == "HOME" || name == "USER" || !f.sourced && !perTask) {
		value, ok = os.LookupEnv(name)
	}
	if !ok {
		value = Unknown
	}
	f.guessed = f.guessed || strings.Contains(value, Unknown)
	return value
}

// Fields expands a word as bash will. Fields that may come out otherwise hold unknownPart.
func (f *Foresight) Fields(word *syntax.Word) []string {
	return f.expand(func(cfg *expand.Config) (fields []string, err error) {
		for field, err := range expand.FieldsSeq(cfg, word) {
			if fields = append(fields, field); err != nil || len(fields) > 100 {
				return []string{Unknown}, err
			}
		}
		return fields, nil
	})
}

func (f *Foresight) expand(with func(*expand.Config) ([]string, error)) []string {
	f.guessed = false
	fields, err := with(&expand.Config{
		Env: foreseenEnviron{f},
		CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error {
			_, err := io.WriteString(w, Unknown)
			return err
		},
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return Unknown, nil },
	})
	if err != nil || f.guessed && len(fields) == 0 {
		return []string{Unknown}
	}
	if f.guessed { // ${#x} and the like leave no trace of their own
		fields[len(fields)-1] += Unknown
	}
	return fields
}

type foreseenEnviron struct{ *Foresight }

func (e foreseenEnviron) Get(name string) expand.Variable {
	if name == "PWD" && e.Vars[name] == Unknown {
		// Every expansion asks for it, whether the word names it or not.
		return expand.Variable{Set: true, Kind: expand.String, Str: Unknown}
	}
	if strings.HasPrefix(name, "HOME ") { // ~user, which the library looks up itself
		return expand.Variable{}
	}
	return expand.Variable{Set: true, Kind: expand.String, Str: e.lookup(name)}
}

func (foreseenEnviron) Each(func(string, expand.Variable) bool) {}

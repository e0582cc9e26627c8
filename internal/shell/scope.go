package shell

import (
	"os"
	"path/filepath"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Unknown stands, within a value, for text that only running the task would give.
const Unknown = "\uffff"

// IsKnown reports whether no part of a value is Unknown.
func IsKnown(value string) bool { return !strings.Contains(value, Unknown) }

// A Scope is what can be told of a shell without running it: its variables and functions.
//
// The zero Scope knows only the text that it has followed, and $HOME. So it gives
// the same answers to every reader, which the values of a loop need: they are part
// of a task's identity. One from [ScopeIn] also knows the directory and the
// environment that the shell starts with, as finding a batch script needs.
type Scope struct {
	Outer *Scope // holds what this one has not set; may be nil

	variables map[string]expand.Variable
	functions map[string]*Function
	process   *process // nil unless made by ScopeIn
}

// A Function is the body of one, and the code that defines it.
type Function struct {
	Code *Code
	Body *syntax.Stmt
}

// ScopeOf returns a scope with these variables.
func ScopeOf(values map[string]string) *Scope {
	s := &Scope{}
	for name, value := range values {
		s.Assign(name, value)
	}
	return s
}

// ScopeIn returns the scope of a shell that starts in dir, which is absolute or
// Unknown. It has this process's environment, and env (NAME=value) on top.
func ScopeIn(dir string, env []string) *Scope {
	s := &Scope{process: &process{dir: dir, previous: Unknown}}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		s.Assign(name, value)
	}
	return s
}

// Guess returns a scope inside s that prefers a likely value to none, as counting GPUs does.
// ${N:-4} is 4 unless something is known to set N, and an array keeps the elements that are known.
// What it follows leaves s unchanged. Its answers must never become part of a task's identity.
func (s *Scope) Guess() *Scope {
	p := process{dir: Unknown, previous: Unknown}
	if s.process != nil {
		p = *s.process
		p.pushed = p.pushed[:len(p.pushed):len(p.pushed)]
	}
	p.guesses = true
	return &Scope{Outer: s, process: &p}
}

func (s *Scope) guesses() bool { return s.process != nil && s.process.guesses }

// Assign gives a variable a value.
func (s *Scope) Assign(name, value string) { s.store(name, stringVariable(value)) }

func stringVariable(value string) expand.Variable {
	return expand.Variable{Set: true, Kind: expand.String, Str: value}
}

func (s *Scope) store(name string, v expand.Variable) {
	if s.variables == nil {
		s.variables = map[string]expand.Variable{}
	}
	s.variables[name] = v
}

// variable returns what the text has made of a variable, if it has assigned or unset it.
func (s *Scope) variable(name string) (v expand.Variable, ok bool) {
	for ; s != nil; s = s.Outer {
		if v, ok := s.variables[name]; ok {
			return v, true
		}
	}
	return v, false
}

// Value returns the value that the text has given a variable, which may hold Unknown.
func (s *Scope) Value(name string) (value string, set bool) {
	v, _ := s.variable(name)
	return v.Str, v.Set
}

// Function returns the function of that name, or nil.
func (s *Scope) Function(name string) *Function {
	for ; s != nil; s = s.Outer {
		if f, ok := s.functions[name]; ok {
			return f
		}
	}
	return nil
}

// Resolve makes a path absolute, as the shell's next command would see it. It returns Unknown if that cannot be told.
func (s *Scope) Resolve(path string) string {
	if s.process == nil {
		return Unknown
	}
	return s.process.resolve(path)
}

// A process is what a shell has from outside its text: a directory, and an environment.
type process struct {
	dir, previous string   // PWD and OLDPWD
	pushed        []string // by pushd
	sourced       bool     // other code has run, so inherited variables may have changed
	guesses       bool     // see Scope.Guess
}

func (p *process) resolve(path string) string {
	if !filepath.IsAbs(path) {
		path = p.dir + "/" + path
	}
	if !IsKnown(path) {
		return Unknown
	}
	return filepath.Clean(path)
}

func (p *process) cd(to string) {
	if to == "-" {
		to = p.previous
	}
	p.previous = p.dir
	p.dir = p.resolve(to)
}

func (p *process) pushd(to string) {
	p.pushed = append(p.pushed, p.dir)
	p.cd(to)
}

func (p *process) popd() {
	last := len(p.pushed) - 1
	if last < 0 {
		p.cd(Unknown)
		return
	}
	p.cd(p.pushed[last])
	p.pushed = p.pushed[:last]
}

func (p *process) forgetDir() {
	p.dir = Unknown
	p.previous = Unknown
	p.pushed = nil
}

// isPerTask reports whether a variable is set anew for each task.
func isPerTask(name string) bool {
	return strings.HasPrefix(name, "GPUQUEUE_") || strings.HasPrefix(name, "SLURM_") || name == "CUDA_VISIBLE_DEVICES" || name == "MASTER_PORT"
}

// inherited returns the value of a variable that the text has not set, or Unknown.
func (p *process) inherited(name string) string {
	switch {
	case name == "PWD":
		return p.dir
	case name == "OLDPWD":
		return p.previous
	case isPerTask(name), p.sourced && name != "USER":
		return Unknown
	}
	if value, ok := os.LookupEnv(name); ok {
		return value
	}
	return Unknown
}

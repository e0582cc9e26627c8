package task

import (
	"fmt"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// A gpuNeed is how many GPUs a command asks for. A count of -1 says nothing.
type gpuNeed struct {
	pinned, launched int    // by CUDA_VISIBLE_DEVICES, and by a launcher's flags
	ownPin           bool   // the command has a pin that takes the place of the set-up's
	exact            bool   // the launcher would ignore the pin
	unknown          string // a launcher's flag whose value is not a known number
	steps            int    // the work spent on functions so far, which is bounded
	functions        functionUses
}

// functionUses holds what the bodies of functions say about GPUs, since one function may stand above a million tasks.
type functionUses map[*syntax.Stmt]*gpuUse

func (known functionUses) of(f *shell.Function) *gpuUse {
	if known[f.Body] == nil {
		if len(known) > 1000 { // tasks that define their own functions share nothing
			clear(known)
		}
		known[f.Body] = findGPUUse(f.Code, []*syntax.Stmt{f.Body})
	}
	return known[f.Body]
}

// need counts the GPUs that the code asks for. It takes nil for code that says nothing.
func (u *gpuUse) need(known *shell.Scope, env []string, functions functionUses) gpuNeed {
	n := gpuNeed{functions: functions, pinned: -1, launched: -1}
	if u != nil {
		n.add(u, known)
	}
	if n.ownPin {
		return n
	}
	for _, variable := range env {
		if list, ok := strings.CutPrefix(variable, pinVariable+"="); ok {
			n.pinned = deviceCount(list)
		}
	}
	if list, set := known.Value(pinVariable); set && shell.IsKnown(list) {
		n.pinned = deviceCount(list)
	}
	return n
}

func (n *gpuNeed) add(u *gpuUse, known *shell.Scope) {
	if len(u.pins)+len(u.launches)+len(u.inner) > 0 {
		known = &shell.Scope{Outer: known}
		for _, s := range u.stmts {
			job := *s
			job.Background = false // the words inside a job see its assignments
			known.Follow(u.code, &job)
		}
	}
	for _, pin := range u.pins {
		count := -1
		if list, err := known.Literal(pin.value); err == nil {
			if pin.whole {
				list = strings.TrimPrefix(list, pinVariable+"=")
			}
			count = deviceCount(list)
		}
		// Hiding the GPUs from one command of several leaves the others their own.
		if count != 0 || !pin.oneCall || len(u.calls) <= len(u.pins) {
			n.pinned = max(n.pinned, count)
			n.ownPin = true
		}
	}
	for _, launch := range u.launches {
		launch.addTo(n, known)
	}
	for _, inner := range u.inner {
		n.add(inner.use, known)
	}
	for _, args := range u.calls {
		f := known.Function(shell.ArgAt(args, 0))
		if f == nil || n.steps > 1<<16 { // functions may call each other without end
			continue
		}
		n.steps += len(f.Code.Text) + 1<<8
		call := &shell.Scope{Outer: known}
		for i, w := range args[1:min(len(args), 10)] {
			if value, err := known.Literal(w); err == nil {
				call.Assign(strconv.Itoa(i+1), value)
			} else {
				break // it may be any number of words
			}
		}
		n.add(n.functions.of(f), call)
	}
}

// deviceCount counts a list of devices as CUDA reads it: up to the first entry that names none.
func deviceCount(list string) int {
	if list == "all" || strings.ContainsAny(list, "{}$") {
		return -1
	}
	seen := map[string]bool{}
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if _, err := strconv.ParseUint(entry, 10, 32); err != nil && !strings.HasPrefix(entry, "GPU-") && !strings.HasPrefix(entry, "MIG-") {
			if len(seen) == 0 && entry != "" && entry != "-1" {
				return -1 // a slip such as [0,1] is no wish to run on the CPU
			}
			break
		}
		seen[entry] = true
	}
	return len(seen)
}

func (n gpuNeed) count() int {
	switch {
	case n.exact:
		return n.launched
	case n.pinned == 0:
		return 0 // any launcher's processes run on the CPU
	}
	return max(n.pinned, n.launched)
}

func (n gpuNeed) warnings(o *Options) []string {
	switch {
	case o.GPUs < 0 && n.unknown != "" && n.pinned < 0:
		return []string{fmt.Sprintf("%s does not say how many GPUs the task needs; set gpus", text.Line(text.Clip(n.unknown, 60)))}
	case o.GPUs > 0 && n.launched > o.GPUs && !n.exact:
		return []string{fmt.Sprintf("the launcher starts %d processes but gpus is %d; make the two agree", n.launched, o.GPUs)}
	}
	return nil
}

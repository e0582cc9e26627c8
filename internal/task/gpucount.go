package task

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/launcher"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// A gpuNeed is how many GPUs a command asks for. A count of -1 says nothing.
type gpuNeed struct {
	pinned, launched int      // by CUDA_VISIBLE_DEVICES, and by a launcher's flags
	ownPin           bool     // the command has a pin that takes the place of the set-up's
	exact            bool     // the launcher would ignore the pin
	unknown          string   // what should give a launcher's count, and does not
	problem          string   // why a launcher cannot be kept on the task's GPUs
	said             []string // the launchers' own warnings
	steps            int      // the work spent on functions so far, which is bounded
	memo             *readerMemo

	mentions []launcher.Mention // the device numbers in the functions that it calls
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

// need counts the GPUs that a task asks for. It takes nil for a command that says nothing.
func (r *Reader) need(t *Task, u *gpuUse, known *shell.Scope) gpuNeed {
	n := gpuNeed{memo: &r.memo, pinned: -1, launched: -1}
	if u != nil && u.saysAnything(known) {
		n.add(u, r.guessAfter(t), innerShell{})
	}
	if n.ownPin {
		return n
	}
	for _, variable := range t.Env {
		if list, ok := strings.CutPrefix(variable, pinVariable+"="); ok {
			n.pinned = launcher.CountDevices(list)
		}
	}
	list, set := known.Value(pinVariable)
	if set && !shell.IsKnown(list) {
		list, _ = r.guessAfter(t).Value(pinVariable)
	}
	if set && shell.IsKnown(list) && list != launcher.Assigned {
		n.pinned = launcher.CountDevices(list)
	}
	return n
}

// saysAnything spares most commands the work of following their set-up.
func (u *gpuUse) saysAnything(known *shell.Scope) bool {
	return len(u.pins)+len(u.launches)+len(u.inner) > 0 ||
		slices.ContainsFunc(u.calls, func(args []*syntax.Word) bool { return known.Function(shell.ArgAt(args, 0)) != nil })
}

func (n *gpuNeed) add(u *gpuUse, before *shell.Scope, runner innerShell) {
	for _, pin := range u.pins {
		count := -1
		if list, ok := pin.literal(u.scopeAt(pin.node, before)); ok {
			count = launcher.CountDevices(list)
		}
		// Hiding the GPUs from one command of several leaves the others their own.
		if count != 0 || !pin.oneCall || len(u.calls) <= len(u.pins) {
			n.pinned = max(n.pinned, count)
			n.ownPin = true
		}
	}
	for _, command := range u.launches {
		for _, call := range launcher.Find(command, u.scopeAt(command, before), runner.within, &n.memo.files) {
			n.addLaunch(call, runner)
		}
	}
	for _, inner := range u.inner {
		n.add(inner.use, u.scopeBefore(inner.at, before), runner.enter(inner.shell))
	}
	for _, args := range u.calls {
		n.addFunction(u, args, before, runner)
	}
}

func (n *gpuNeed) addLaunch(call *launcher.Call, runner innerShell) {
	need := call.Need()
	n.launched = max(n.launched, need.GPUs)
	n.exact = n.exact || need.Exact
	n.unknown = cmp.Or(n.unknown, need.Unknown)
	n.problem = cmp.Or(n.problem, call.Problem())

	warnings := need.Warnings
	if runner.noFunctions && runner.within != launcher.OnlyOwn && call.OutOfReach() {
		warnings = append(warnings, "the flags of "+call.Name()+" come from a variable in a shell of its own, so it may pick another's GPU; write them out")
	}
	for _, warning := range warnings {
		if !slices.Contains(n.said, warning) {
			n.said = append(n.said, warning)
		}
	}
}

// addFunction adds what a command says if it calls a function.
func (n *gpuNeed) addFunction(u *gpuUse, args []*syntax.Word, before *shell.Scope, runner innerShell) {
	if n.steps > 1<<16 { // functions may call each other without end
		return
	}
	known := u.scopeAt(args[0], before)
	f := known.Function(shell.ArgAt(args, 0))
	if f == nil {
		return
	}
	n.steps += len(f.Code.Text) + 1<<8

	var values []string
	for _, w := range args[1:] {
		values = append(values, known.PartialFields(w)...)
	}
	call := known.Guess()
	for i, value := range values[:min(len(values), 9)] {
		call.Assign(strconv.Itoa(i+1), value)
	}
	body := n.memo.functions.of(f)
	n.add(body, call, runner)
	if launcher.MayNameDevice(f.Code.Text) {
		code := body.withValues(func() *shell.Scope { return call })
		n.mentions = append(n.mentions, launcher.FindMentions(code)...)
	}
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
		return []string{text.Line(n.unknown) + " does not say how many GPUs the task needs; set gpus"}
	case o.GPUs > 0 && n.launched > o.GPUs && !n.exact:
		return []string{fmt.Sprintf("the launcher starts %d processes but gpus is %d; make the two agree", n.launched, o.GPUs)}
	}
	return nil
}

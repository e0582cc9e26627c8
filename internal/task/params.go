package task

import (
	"cmp"
	"slices"
)

// A Param is a variable of a loop or a key of a matrix, with one task's value as it was typed.
type Param struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// An Axis is a variable of a loop or a key of a matrix, with all its values.
type Axis struct {
	Name   string
	Values []string
}

// A Sweep holds the parameters of many tasks, so that each needs only the number of its row.
type Sweep struct {
	Outer Params // of the loops around this one
	Axes  []Axis
	// Picks has, for each row, an index into each axis. It is nil where the rows are all combinations in order.
	Picks []uint32
	// Command is that of a matrix before its values are filled in. A loop's tasks have theirs as their Code.
	Command string
}

// Params are a task's place in a sweep. The zero value is a task without parameters.
type Params struct {
	Sweep *Sweep
	Row   int
}

// ParamsOf returns the parameters of a *queue.Task: a matrix's in the order of its keys, a loop's from the outside in.
func ParamsOf(t Exported) []Param { return t.details().Params.List() }

// SweepCommand returns the command that a *queue.Task has in common with the rest of its sweep, or "" if it is of none.
func SweepCommand(t Exported) string {
	d := t.details()
	if d.Params.Sweep == nil {
		return ""
	}
	return cmp.Or(d.Params.command(), d.Code())
}

func (p Params) command() string {
	if p.Sweep == nil {
		return ""
	}
	return p.Sweep.Command
}

// List is as ParamsOf.
func (p Params) List() []Param {
	if p.Sweep == nil {
		return nil
	}
	list := p.Sweep.Outer.List()
	if len(list) > 0 {
		// An inner loop may use the name of an outer one.
		list = slices.DeleteFunc(list, func(outer Param) bool {
			return slices.ContainsFunc(p.Sweep.Axes, func(a Axis) bool { return a.Name == outer.Name })
		})
	}
	values := make([]string, len(p.Sweep.Axes))
	p.Sweep.Fill(values, p.Row)
	for i, a := range p.Sweep.Axes {
		list = append(list, Param{a.Name, values[i]})
	}
	return list
}

// Fill sets values, one for each axis, to those of a row. The last axis changes fastest, as in nested loops.
func (s *Sweep) Fill(values []string, row int) {
	rest := row
	for i, a := range slices.Backward(s.Axes) {
		if s.Picks != nil {
			values[i] = a.Values[s.Picks[row*len(s.Axes)+i]]
			continue
		}
		values[i] = a.Values[rest%len(a.Values)]
		rest /= len(a.Values)
	}
}

// paramsFrom undoes List and command.
func paramsFrom(list []Param, command string) Params {
	if len(list) == 0 {
		return Params{}
	}
	s := &Sweep{Command: command}
	for _, p := range list {
		s.Axes = append(s.Axes, Axis{p.Name, []string{p.Value}})
	}
	return Params{Sweep: s}
}

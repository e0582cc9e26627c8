// Package params works out what tells tasks apart: the variables of their loop or matrix, or else the words
// of their commands that differ. It does no I/O.
package params

import (
	"slices"
	"strings"

	"gpuqueue/internal/task"
)

// A Task is as much of a task as its parameters depend on.
type Task struct {
	Command   string
	Variables task.ParamList // of its loop or matrix
}

// Of returns the parameters of a task that is compared with no other: its variables, or else all of its command's.
func Of(t Task) task.ParamList {
	if len(t.Variables) > 0 {
		return t.Variables
	}
	return readCommand(t.Command).params
}

// Among returns each task's parameters: its variables, or else the words that are not the same in all the tasks.
func Among(tasks []Task) []task.ParamList {
	lists := make([]task.ParamList, len(tasks))
	if slices.ContainsFunc(tasks, func(t Task) bool { return len(t.Variables) == 0 }) {
		for i, t := range tasks {
			lists[i] = readCommand(t.Command).params
		}
		lists = differing(lists)
	}

	for i, t := range tasks {
		if len(t.Variables) > 0 {
			lists[i] = t.Variables
		}
	}
	return lists
}

// differing drops the parameters that every list has, with one value.
func differing(lists []task.ParamList) []task.ParamList {
	counts := map[task.Param]int{}
	for _, list := range lists {
		for _, p := range list {
			counts[p]++
		}
	}

	kept := make([]task.ParamList, len(lists))
	for i, list := range lists {
		kept[i] = slices.DeleteFunc(slices.Clone(list), func(p task.Param) bool { return counts[p] == len(lists) })
	}
	return kept
}

// A Label tells a row of a sweep from the others, as "lr=1e-3 seed=2". A task of no sweep has none.
type Label struct {
	Full  string
	Short string // for where Full does not fit: without what its whole sweep shares, as far as that is shown
}

// Labels returns a label for each task of a listing, which may hold several sweeps.
//
// A sweep is the tasks that have the same variables. Of those that have none, it is the
// tasks whose commands differ only in parameters, as when a shell's loop has appended them.
func Labels(tasks []Task) []Label {
	lists := make([]task.ParamList, len(tasks))
	sweeps := map[string][]int{}
	for i, t := range tasks {
		key := "variables"
		lists[i] = t.Variables
		for _, v := range t.Variables {
			key += " " + v.Name
		}
		if len(t.Variables) == 0 {
			read := readCommand(t.Command)
			key = "command " + strings.Join(read.others, " ")
			lists[i] = read.params
		}
		sweeps[key] = append(sweeps[key], i)
	}

	labels := make([]Label, len(tasks))
	for _, members := range sweeps {
		var theirs []task.ParamList
		for _, i := range members {
			theirs = append(theirs, lists[i])
		}
		for n, own := range differing(theirs) {
			labels[members[n]] = labelOf(tasks[members[n]].Variables, own)
		}
	}
	return labels
}

func labelOf(variables, differ task.ParamList) Label {
	switch {
	case len(variables) == 0:
		return Label{differ.String(), differ.String()}
	case len(differ) == 0:
		return Label{variables.String(), variables.String()}
	}
	return Label{variables.String(), differ.String()}
}

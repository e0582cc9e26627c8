package taskfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"gpuqueue/internal/shell"
)

// This file is about a key of a matrix whose values are mappings, such as
// model: [{size: small, lr: 1e-3}, {size: big, lr: 1e-4}].
//
// The key is one axis, so its values stay together. Each name in the mappings
// is a column of that axis, which placeholders call {model.lr}, or just {lr}.

// A column is what a placeholder can stand for: the values of a plain axis, or one name of a group.
type column struct {
	of     int      // the index of its axis
	names  []string // what it is called, the shortest name first
	values []string // one for each value of the axis
}

func (c column) fullName() string { return c.names[len(c.names)-1] }

// A group is the columns of one axis.
type group []axis

func isMapping(n *yaml.Node) bool {
	_, isText := scalarText(n)
	return unalias(n).Kind == yaml.MappingNode && !isText
}

func isListOfMappings(n *yaml.Node) bool {
	return n.Kind == yaml.SequenceNode && slices.ContainsFunc(n.Content, isMapping)
}

// readGroup adds an axis whose values are mappings.
func (e *yamlEntry) readGroup(key string, list *yaml.Node) error {
	var g group
	rows := axis{key: key}
	for _, item := range list.Content {
		row, names, err := readRow(item)
		if err != nil {
			return fmt.Errorf("matrix: %s: %w", key, err)
		}
		if g == nil {
			for _, name := range names {
				g = append(g, axis{key: name})
			}
		}
		for i := range g {
			value, has := row[g[i].key]
			if !has || len(row) != len(g) {
				return fmt.Errorf("matrix: the mappings of %s differ in their keys; give each the same ones", key)
			}
			g[i].values = append(g[i].values, value)
		}
		rows.values = append(rows.values, fmt.Sprintf("%q", row)) // a map prints in the order of its keys
	}

	if e.groups == nil {
		e.groups = map[string]group{}
	}
	e.groups[key] = g
	e.matrix = append(e.matrix, rows)
	return nil
}

// readRow returns one mapping of a group, and its keys in order.
func readRow(item *yaml.Node) (row map[string]string, names []string, err error) {
	if !isMapping(item) || len(unalias(item).Content) == 0 {
		return nil, nil, errors.New("either all values are mappings, as in {lr: 0.1, size: big}, or none is")
	}
	pairs, err := yamlPairs(item, strings.TrimSpace)
	row = map[string]string{}
	for _, pair := range pairs {
		value, ok := scalarText(pair.value)
		switch {
		case !isPlaceholderName(pair.key):
			return nil, nil, fmt.Errorf("%q cannot be a placeholder; use letters, digits, _, - and . in a key, and put a value that holds a comma in quotes", clip(pair.key))
		case !ok || isNull(pair.value) && value == "":
			return nil, nil, fmt.Errorf("%s takes one value in each mapping; put one that is empty or holds brackets in quotes", pair.key)
		}
		row[pair.key] = value
		names = append(names, pair.key)
	}
	return row, names, err
}

func isPlaceholderName(name string) bool {
	return shell.Placeholder.FindString("{"+name+"}") == "{"+name+"}"
}

// columns lists the matrix's. A name in a group stands for itself unless something else has it too.
func (e *yamlEntry) columns() (columns []column, err error) {
	uses := map[string]int{}
	for _, a := range e.matrix {
		if e.groups[a.key] == nil {
			uses[a.key]++
		}
		for _, member := range e.groups[a.key] {
			uses[member.key]++
			uses[a.key+"."+member.key]++
		}
	}

	for i, a := range e.matrix {
		if e.groups[a.key] == nil {
			columns = append(columns, column{of: i, names: []string{a.key}, values: a.values})
		}
		for _, member := range e.groups[a.key] {
			names := []string{member.key, a.key + "." + member.key}
			if uses[names[1]] > 1 {
				return nil, fmt.Errorf("matrix: %s appears twice; rename one", clip(names[1]))
			}
			if uses[member.key] > 1 || isLaunchPlaceholder(member.key) {
				names = names[1:]
			}
			columns = append(columns, column{of: i, names: names, values: member.values})
		}
	}
	return columns, nil
}

// byColumn turns rows with an index into each of so many axes into rows with one into each column.
func byColumn(picks []uint32, axes int, columns []column) []uint32 {
	if len(columns) == axes {
		return picks
	}
	wide := make([]uint32, 0, len(picks)/axes*len(columns))
	for row := range slices.Chunk(picks, axes) {
		for _, c := range columns {
			wide = append(wide, row[c.of])
		}
	}
	return wide
}

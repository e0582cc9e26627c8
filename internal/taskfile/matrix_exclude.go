package taskfile

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"gpuqueue/internal/text"
)

// An exclusion is one mapping under `exclude`. It drops the combinations in which each of its keys has one of the values given.
type exclusion []axis

func (e *yamlEntry) readExclude(n *yaml.Node) error {
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	for _, item := range items {
		x, err := readExclusion(item, "")
		if err != nil {
			return fmt.Errorf("exclude: %w", err)
		}
		e.exclude = append(e.exclude, x)
	}
	return nil
}

// readExclusion reads {model: {size: big}} as {model.size: big}.
func readExclusion(n *yaml.Node, prefix string) (x exclusion, err error) {
	if !isMapping(n) || len(unalias(n).Content) == 0 {
		return nil, errors.New("list the combinations to drop as mappings, as in [{lr: 0.1, size: big}]")
	}
	pairs, err := yamlPairs(n, strings.TrimSpace)
	for _, pair := range pairs {
		if isMapping(pair.value) && prefix == "" {
			inner, err := readExclusion(pair.value, pair.key+".")
			if err != nil {
				return nil, err
			}
			x = append(x, inner...)
			continue
		}
		values, flat := scalarTexts(pair.value)
		if !flat || len(values) == 0 {
			return nil, fmt.Errorf("%s takes a value or a list of values", clip(pair.key))
		}
		x = append(x, axis{key: prefix + pair.key, values: values})
	}
	return x, err
}

// A filter is an entry's exclusions, made ready to test combinations.
type filter struct {
	rules [][]condition
	cost  int // of one test
}

// A condition is met where a column has one of some values.
type condition struct {
	*column
	among map[string]bool
}

// newFilter refuses a key or a value that the matrix lacks, since what it was to drop would run.
func newFilter(exclusions []exclusion, columns []column) (f filter, err error) {
	if len(exclusions) == 0 {
		return f, nil
	}
	named := map[string]*column{}
	present := map[*column]map[string]bool{}
	for i := range columns {
		c := &columns[i]
		present[c] = setOf(c.values)
		for _, name := range c.names {
			named[name] = c
		}
	}

	for _, x := range exclusions {
		var rule []condition
		for _, wanted := range x {
			c := named[wanted.key]
			if c == nil {
				names := slices.Sorted(maps.Keys(named))
				return f, fmt.Errorf("exclude: %s is no key of the matrix%s", clip(wanted.key), cmp.Or(text.Suggest(wanted.key, names), "; it has "+clip(strings.Join(names, ", "))))
			}
			if i := slices.IndexFunc(wanted.values, func(v string) bool { return !present[c][v] }); i >= 0 {
				return f, fmt.Errorf("exclude: %s has no value %q; write it as the matrix does, or remove it", wanted.key, clip(wanted.values[i]))
			}
			rule = append(rule, condition{c, setOf(wanted.values)})
		}
		f.rules = append(f.rules, rule)
		f.cost += len(rule)
	}
	return f, nil
}

func setOf(values []string) map[string]bool {
	set := map[string]bool{}
	for _, value := range values {
		set[value] = true
	}
	return set
}

// drops reports whether a combination, an index into each axis, is excluded.
func (f filter) drops(row []uint32) bool {
	unmet := func(c condition) bool { return !c.among[c.values[row[c.of]]] }
	return slices.ContainsFunc(f.rules, func(rule []condition) bool { return !slices.ContainsFunc(rule, unmet) })
}

// mostTests bounds the work of a filter, to about a second.
const mostTests = 30_000_000

// keep returns the first so many of some combinations that are not excluded, as task.Sweep's Picks.
func (f filter) keep(rows iter.Seq[[]uint32], count int) (picks []uint32, err error) {
	const costOfADraw = 10
	tests := 0
	for row := range rows {
		if !f.drops(row) {
			picks = append(picks, row...)
			if len(picks) == count*len(row) {
				break
			}
		}
		if f.cost > 0 {
			tests += f.cost + costOfADraw
		}
		if tests > mostTests {
			return nil, errors.New("exclude has too many combinations to test; shorten it, or split the matrix into several entries")
		}
	}
	if picks == nil {
		return nil, errors.New("exclude drops every combination; shorten it")
	}
	return picks, nil
}

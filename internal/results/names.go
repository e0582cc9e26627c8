package results

import (
	"fmt"
	"slices"
	"strings"

	"gpuqueue/internal/text"
)

// names are the parameters and metrics that some runs have, in the order in which they first appear.
type names struct {
	params  []string
	metrics []string
}

func namesIn(runs []Run) (n names) {
	isParam := map[string]bool{}
	isMetric := map[string]bool{}
	for _, run := range runs {
		for _, p := range run.Params {
			if !isParam[p.Name] {
				isParam[p.Name] = true
				n.params = append(n.params, p.Name)
			}
		}
		for _, m := range run.Metrics {
			if !isMetric[m.Name] {
				isMetric[m.Name] = true
				n.metrics = append(n.metrics, m.Name)
			}
		}
	}
	return n
}

// keepParamsOf drops the parameters that no row has.
func (n *names) keepParamsOf(rows []Row) {
	has := map[string]bool{}
	for _, row := range rows {
		for _, p := range row.Params {
			has[p.Name] = true
		}
	}
	n.params = slices.DeleteFunc(n.params, func(name string) bool { return !has[name] })
}

// prefixes go before a name that an earlier column has taken, as when a script prints its own lr.
// The user may type them before any name.
var prefixes = map[Kind]string{Param: "param:", Metric: "metric:", Spread: "metric:"}

// columns returns every column that a table could have.
func (n names) columns(means bool) []Column {
	all := []Column{{ID, "id", "id"}, {State, "state", "state"}, {Name, "name", "name"}}
	if means {
		all = []Column{{Name, "name", "name"}, {Count, "n", "n"}}
	}
	taken := map[string]bool{}
	for _, c := range all {
		taken[c.Heading] = true
	}
	add := func(kind Kind, name, heading string) {
		for taken[heading] {
			heading = prefixes[kind] + heading
		}
		taken[heading] = true
		all = append(all, Column{kind, name, heading})
	}

	for _, name := range n.params {
		add(Param, name, name)
	}
	for _, name := range n.metrics {
		add(Metric, name, name)
	}
	for _, c := range all {
		if means && c.Kind == Metric {
			add(Spread, c.Name, c.Heading+spreadSuffix)
		}
	}
	return all
}

const spreadSuffix = "_std"

func findColumn(typed string, all []Column) (Column, bool) {
	i := slices.IndexFunc(all, func(c Column) bool { return c.Heading == typed })
	if i < 0 {
		i = slices.IndexFunc(all, func(c Column) bool { return prefixes[c.Kind]+c.Name == typed })
	}
	if i < 0 {
		return Column{}, false
	}
	return all[i], true
}

func headings(columns []Column) (list []string) {
	for _, c := range columns {
		list = append(list, c.Heading)
	}
	return list
}

func (n names) findMetrics(typed []string) ([]string, error) {
	found, err := find(typed, n.metrics, "metric", prefixes[Metric])
	if err != nil {
		return nil, fmt.Errorf("--metric: %w", err)
	}
	return found, nil
}

func (n names) findParams(typed []string) ([]string, error) {
	found, err := find(typed, n.params, "parameter", prefixes[Param])
	if err != nil {
		return nil, fmt.Errorf("--mean-over: %w", err)
	}
	return found, nil
}

// find checks the names that a flag was given, each of which may be a list with commas.
func find(typed, known []string, noun, prefix string) (found []string, err error) {
	for _, value := range typed {
		list := strings.Split(value, ",")
		if slices.Contains(known, value) {
			list = []string{value}
		}
		for _, name := range list {
			if !slices.Contains(known, name) {
				name = strings.TrimPrefix(strings.TrimLeft(name, "- "), prefix)
			}
			if !slices.Contains(known, name) {
				return nil, unknown(noun, name, known)
			}
			if !slices.Contains(found, name) {
				found = append(found, name)
			}
		}
	}
	return found, nil
}

// unknown is the error for a name that no run has. It offers the near ones, or else lists what there is.
func unknown(noun, name string, known []string) error {
	problem := fmt.Sprintf("no chosen task has the %s %q", noun, text.Clip(name, 60))
	near := slices.DeleteFunc(slices.Clone(known), func(other string) bool {
		contains := len(name) > 1 && strings.Contains(strings.ToLower(other), strings.ToLower(name))
		return !contains && text.Suggest(name, []string{other}) == ""
	})

	switch {
	case len(near) > 0:
		for i := range near {
			near[i] = fmt.Sprintf("%q", near[i])
		}
		return fmt.Errorf("%s; did you mean %s?", problem, strings.Join(near[:min(len(near), 5)], " or "))
	case len(known) > 0:
		return fmt.Errorf("%s; they have %s", problem, Some(known, 20))
	}
	return fmt.Errorf("%s or any other, so leave the flag out", problem)
}

// Some lists the first n of some words, and counts the rest.
func Some(words []string, n int) string {
	if len(words) <= n {
		return strings.Join(words, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(words[:n], ", "), len(words)-n)
}

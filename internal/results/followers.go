package results

import (
	"slices"
	"strings"

	"gpuqueue/internal/params"
	"gpuqueue/internal/task"
)

// followers returns the parameters that only repeat the one that is averaged over, as `--out runs/a-2`
// repeats `--seed 2`. If they counted, each mean would be of one run.
//
// Every text that holds its run's seed is a candidate. It follows the seed if, within each mean that
// leaving it out would make, its values are one pattern with each run's seed filled in.
func followers(runs []Row, over []string) (names []string) {
	if len(runs) == 0 {
		return nil
	}
	seed := over[0]
	for _, p := range paramsWithout(runs[0].Params, over) {
		if !slices.ContainsFunc(runs, func(r Row) bool { return len(patternsOf(r, p.Name, seed)) == 0 }) {
			names = append(names, p.Name)
		}
	}

	for {
		without := slices.Concat(over, names)
		groups := groupBy(runs, func(r Row) string { return keyOf(r.Params, without) })
		refuted := slices.IndexFunc(names, func(name string) bool { return !follows(groups, name, seed) })
		if refuted < 0 {
			return names
		}
		names = slices.Delete(names, refuted, refuted+1)
	}
}

func follows(groups [][]Row, name, seed string) (shown bool) {
	for _, group := range groups {
		shared := patternsOf(group[0], name, seed)
		for _, run := range group[1:] {
			own := patternsOf(run, name, seed)
			shared = slices.DeleteFunc(shared, func(p pattern) bool { return !slices.Contains(own, p) })
		}
		if len(shared) == 0 {
			return false
		}
		shown = shown || len(group) > 1
	}
	return shown
}

// withoutSeedInNames gives the name fit* to runs that are called fit1 and fit2 after their seeds.
func withoutSeedInNames(runs []Row, seed string) []Row {
	names := map[pattern]int{} // how many fit each
	patterns := map[string][]pattern{}
	for _, same := range groupBy(runs, func(r Row) string { return r.Name }) {
		first := same[0]
		own, _ := first.Params.Value(seed)
		hasAnother := func(r Row) bool { return !slices.Contains(r.Params, task.Param{Name: seed, Value: own}) }
		if slices.ContainsFunc(same, hasAnother) {
			continue // its digits mean something else
		}
		patterns[first.Name] = patternsIn(first.Name, first, seed)
		for _, p := range patterns[first.Name] {
			names[p]++
		}
	}

	runs = slices.Clone(runs)
	for i, run := range runs {
		most := 1
		for _, p := range patterns[run.Name] {
			if names[p] > most {
				most = names[p]
				runs[i].Name = p.before + "*" + p.after
			}
		}
	}
	return runs
}

// A pattern is the text around a seed.
type pattern struct{ before, after string }

// patternsOf returns one for each place at which a run's parameter holds its seed. A number holds none.
func patternsOf(run Row, name, seed string) []pattern {
	value, _ := run.Params.Value(name)
	return patternsIn(value, run, seed)
}

func patternsIn(value string, run Row, seed string) (patterns []pattern) {
	own, _ := run.Params.Value(seed)
	if own == "" || params.IsNumber(value) {
		return nil
	}
	for at := range value {
		if after, found := strings.CutPrefix(value[at:], own); found {
			patterns = append(patterns, pattern{value[:at], after})
		}
	}
	return patterns
}

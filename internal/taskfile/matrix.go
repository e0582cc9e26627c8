package taskfile

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

// An axis is one key of a matrix.
type axis struct {
	key    string
	values []string
	glob   string // where the values come from, if they are files
}

// meantAsList matches 1,2 and 1 2, and the ranges of other languages.
var meantAsList = regexp.MustCompile(`,|^[\d.e-]+( +[\d.e-]+)+$|^\d+\.\.\d+$|^(range|\$)\(`)

func sampleSize(value string) (int, error) {
	n, err := text.ParseInt(value, 1, shell.MaxValues)
	if err != nil {
		return 0, fmt.Errorf("sample: %w", err)
	}
	return n, nil
}

func (e *yamlEntry) readMatrix(n *yaml.Node) error {
	pairs, err := yamlPairs(n, strings.TrimSpace)
	if err != nil {
		return fmt.Errorf("matrix: %w", err)
	}
	for _, pair := range pairs {
		a, flat := axis{key: pair.key}, false
		a.values, flat = scalarTexts(pair.value)
		switch inner := pair.value.Content; {
		case !isPlaceholderName(a.key):
			return fmt.Errorf("matrix: %q cannot be a placeholder; use letters, digits, _, - and . in a key, and [ ] around its values", clip(a.key))
		case isLaunchPlaceholder(a.key):
			return fmt.Errorf("matrix: {%s} is filled in when a task starts; give the key another name", a.key)
		case a.key == "sample" && pair.value.Kind == yaml.ScalarNode:
			e.sample, err = sampleSize(pair.value.Value)
			if err != nil {
				return err
			}
			continue
		case isListOfMappings(pair.value):
			if a.key == "exclude" { // where GitHub Actions has it
				err = e.readExclude(pair.value)
			} else {
				err = e.readGroup(a.key, pair.value)
			}
			if err != nil {
				return err
			}
			continue
		case pair.value.Kind == yaml.MappingNode && len(inner) == 2 && strings.EqualFold(inner[0].Value, "glob") && unalias(inner[1]).Value != "":
			a.glob = homeVariable.ReplaceAllString(unalias(inner[1]).Value, "~$1")
		case !flat || pair.value.Kind == yaml.MappingNode:
			return fmt.Errorf("matrix: %s takes a list of values, a list of mappings or {glob: PATTERN}; put a value that holds brackets in quotes", a.key)
		case pair.value.Kind == yaml.ScalarNode && pair.value.Style == 0 && meantAsList.MatchString(pair.value.Value):
			return fmt.Errorf("matrix: %s is one value; write a list out in [ ] with commas, or put quotes around one value", a.key)
		case len(a.values) == 0 || isNull(pair.value) && a.values[0] == "":
			return fmt.Errorf("matrix: %s has no values; give it some or remove it", a.key)
		}
		e.matrix = append(e.matrix, a)
	}
	if e.matrix == nil {
		return errors.New("matrix has no keys; give it some or remove it")
	}
	return nil
}

// expand makes the tasks of a matrix, and records in c what it drew.
func (f *yamlFile) expand(c *Chunk, e *yamlEntry) ([]*task.Task, error) {
	s, err := f.newMatrixEntry(e)
	if err != nil {
		return nil, err
	}
	// The seed is stored under this hash, so the fields of axis and their order must stay.
	spec := sha256.Sum256(fmt.Appendf(nil, "%q", e.matrix))
	for i := range e.matrix {
		if a := &e.matrix[i]; a.glob != "" {
			a.values, err = f.listFiles(c, a.glob, s.dir)
			if err != nil {
				return nil, fmt.Errorf("matrix: %s: %w", a.key, err)
			}
		}
	}
	for i := range s.columns {
		if c := &s.columns[i]; c.values == nil {
			c.values = e.matrix[c.of].values // those of a glob
		}
	}
	excluded, err := newFilter(e.exclude, s.columns)
	if err != nil {
		return nil, err
	}
	count := min(combinations(e.matrix), shell.MaxValues+1)
	sampled := 0 < e.sample && uint64(e.sample) < count
	var seed uint64
	if sampled {
		count = uint64(e.sample)
		seed = f.seed(c, fmt.Sprintf("sample %x", spec[:8]))
	}
	if count > shell.MaxValues {
		return nil, errors.New("the matrix makes more than a million tasks; shorten it or add sample: N")
	}
	rows := inOrder(e.matrix)
	if sampled {
		rows = inRandomOrder(e.matrix, seed)
	}
	var picks []uint32
	if e.exclude != nil { // it takes the combinations to know how many there are
		picks, err = excluded.keep(rows, int(count))
		f.tally.waste(int(count) - len(picks)/len(e.matrix))
		if err != nil {
			return nil, err
		}
		count = uint64(len(picks) / len(e.matrix))
	}
	size := s.size()
	if size > shell.MaxBytes {
		return nil, errors.New("with its values filled in, a task is larger than 1 MiB; move the bulk into a file")
	}
	bytes := int(count) * (size + s.overhead())
	if bytes > maxYAMLGrowth {
		return nil, fmt.Errorf("the matrix expands to more than %s; shorten it or add sample: N", text.Size(maxYAMLGrowth))
	}
	if err := f.grow(bytes); err != nil {
		return nil, err
	}
	if !f.tally.admitSweep(int(count), 0, e.run) {
		return nil, errNotMade
	}
	if picks == nil && (sampled || e.groups != nil) {
		picks, _ = filter{}.keep(rows, int(count)) // one that drops nothing cannot fail
	}
	sweep := &task.Sweep{Picks: byColumn(picks, len(e.matrix), s.columns), Command: e.run}
	for i, c := range s.columns {
		sweep.Axes = append(sweep.Axes, task.Axis{Name: s.nameOf(i), Values: c.values})
	}
	return f.fillAll(s, sweep, int(count))
}

// fillAll makes the tasks of so many rows of a sweep.
func (f *yamlFile) fillAll(s *matrixEntry, rows *task.Sweep, count int) ([]*task.Task, error) {
	tasks := make([]*task.Task, 0, count)
	values := make([]string, len(s.columns))
	for row := range count {
		rows.Fill(values, row)
		made, err := s.tasks(values, f.reader)
		if err != nil {
			return nil, err
		}
		for _, t := range made {
			t.Params = task.Params{Sweep: rows, Row: row}
		}
		tasks = append(tasks, made...)
		if len(tasks) > shell.MaxValues || f.tally.stopped() {
			return nil, errors.New("the matrix and its arrays make more than a million tasks; shorten them")
		}
	}
	tasks[0].Warnings = append(tasks[0].Warnings, s.warnings...)
	return tasks, nil
}

// combinations counts them, up to math.MaxUint64.
func combinations(axes []axis) uint64 {
	count := uint64(1)
	for _, a := range axes {
		if count > math.MaxUint64/uint64(len(a.values)) {
			return math.MaxUint64
		}
		count *= uint64(len(a.values))
	}
	return count
}

// inOrder yields all combinations, each as an index into each axis. The last axis changes fastest.
func inOrder(axes []axis) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		row := make([]uint32, len(axes))
		for number := range combinations(axes) {
			setCombination(row, axes, number)
			if !yield(row) {
				return
			}
		}
	}
}

func setCombination(row []uint32, axes []axis, number uint64) {
	for i, a := range slices.Backward(axes) {
		row[i] = uint32(number % uint64(len(a.values)))
		number /= uint64(len(a.values))
	}
}

// inRandomOrder yields distinct combinations, of which a sample is the first so many. It shuffles
// their numbers, storing only those that moved.
// A queue stores only the seed, so for a given seed the draws must never change.
func inRandomOrder(axes []axis, seed uint64) iter.Seq[[]uint32] {
	// Keys beyond what 64 bits can number are drawn freely; the others keep the draws distinct.
	numbered := 0
	total := uint64(1)
	for numbered < len(axes) && total <= math.MaxInt64/uint64(len(axes[numbered].values)) {
		total *= uint64(len(axes[numbered].values))
		numbered++
	}
	return func(yield func([]uint32) bool) {
		random := rand.NewPCG(seed, 0) // its output is the same in every release of Go
		moved := map[uint64]uint64{}   // to the number plus one
		row := make([]uint32, len(axes))
		for n := range total {
			place := n + random.Uint64()%(total-n)
			number := cmp.Or(moved[place], place+1) - 1
			moved[place] = cmp.Or(moved[n], n+1)
			delete(moved, n)

			setCombination(row, axes[:numbered], number)
			for i := numbered; i < len(axes); i++ {
				row[i] = uint32(random.Uint64() % uint64(len(axes[i].values)))
			}
			if !yield(row) {
				return
			}
		}
	}
}

func (f *yamlFile) seed(c *Chunk, key string) uint64 {
	seed, err := strconv.ParseUint(f.recalled(key), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	c.Facts = append(c.Facts, Fact{Key: key, Value: strconv.FormatUint(seed, 10)})
	return seed
}

package taskfile

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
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
		case shell.Placeholder.FindString("{"+a.key+"}") != "{"+a.key+"}":
			return fmt.Errorf("matrix: %q cannot be a placeholder; use letters, digits, _, - and . in a key, and [ ] around its values", clip(a.key))
		case isLaunchPlaceholder(a.key):
			return fmt.Errorf("matrix: {%s} is filled in when a task starts; give the key another name", a.key)
		case a.key == "sample" && pair.value.Kind == yaml.ScalarNode:
			e.sample, err = sampleSize(pair.value.Value)
			if err != nil {
				return err
			}
			continue
		case pair.value.Kind == yaml.MappingNode && len(inner) == 2 && strings.EqualFold(inner[0].Value, "glob") && unalias(inner[1]).Value != "":
			a.glob = homeVariable.ReplaceAllString(unalias(inner[1]).Value, "~$1")
		case !flat || pair.value.Kind == yaml.MappingNode:
			return fmt.Errorf("matrix: %s takes a list of values or {glob: PATTERN}; put a value that holds brackets in quotes", a.key)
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
	rows := &task.Sweep{}
	for _, a := range e.matrix {
		rows.Axes = append(rows.Axes, task.Axis{Name: a.key, Values: a.values})
	}
	if sampled {
		rows.Picks = drawSample(e.matrix, e.sample, seed)
	}
	tasks := make([]*task.Task, 0, count)
	values := make([]string, len(e.matrix))
	for row := range int(count) {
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

// drawSample returns count distinct combinations, as task.Sweep's Picks. It shuffles
// their numbers, storing only those that moved. A larger sample begins with the smaller one.
// A queue stores only the seed, so for a given seed the draws must never change.
func drawSample(axes []axis, count int, seed uint64) []uint32 {
	// Keys beyond what 64 bits can number are drawn freely; the others keep the draws distinct.
	numbered := 0
	total := uint64(1)
	for numbered < len(axes) && total <= math.MaxInt64/uint64(len(axes[numbered].values)) {
		total *= uint64(len(axes[numbered].values))
		numbered++
	}
	random := rand.NewPCG(seed, 0) // its output is the same in every release of Go
	moved := map[uint64]uint64{}   // to the number plus one
	picks := make([]uint32, count*len(axes))
	for n := range uint64(count) {
		place := n + random.Uint64()%(total-n)
		number := cmp.Or(moved[place], place+1) - 1
		moved[place] = cmp.Or(moved[n], n+1)
		delete(moved, n)

		row := picks[int(n)*len(axes):]
		for i, a := range slices.Backward(axes[:numbered]) {
			row[i] = uint32(number % uint64(len(a.values)))
			number /= uint64(len(a.values))
		}
		for i := numbered; i < len(axes); i++ {
			row[i] = uint32(random.Uint64() % uint64(len(axes[i].values)))
		}
	}
	return picks
}

func (f *yamlFile) seed(c *Chunk, key string) uint64 {
	seed, err := strconv.ParseUint(f.recalled(key), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	c.Facts = append(c.Facts, Fact{Key: key, Value: strconv.FormatUint(seed, 10)})
	return seed
}

package taskfile

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"gpuqueue/internal/aside"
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
			if e.sample, err = sampleSize(pair.value.Value); err != nil {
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
	s, err := f.newSweep(e)
	if err != nil {
		return nil, err
	}
	spec := sha256.Sum256(fmt.Appendf(nil, "%q", e.matrix))
	for i := range e.matrix {
		if a := &e.matrix[i]; a.glob != "" {
			if a.values, err = f.listFiles(c, a.glob, s.dir); err != nil {
				return nil, fmt.Errorf("matrix: %s: %w", a.key, err)
			}
		}
	}
	count, next := min(combinations(e.matrix), shell.MaxValues+1), everyCombination(e.matrix)
	if 0 < e.sample && uint64(e.sample) < count {
		count, next = uint64(e.sample), randomCombinations(e.matrix, f.seed(c, fmt.Sprintf("sample %x", spec[:8])))
	}
	if count > shell.MaxValues {
		return nil, errors.New("the matrix makes more than a million tasks; shorten it or add sample: N")
	}
	size := s.size()
	if size > shell.MaxBytes {
		return nil, errors.New("with its values filled in, a task is larger than 1 MiB; move the bulk into a file")
	}
	if err := f.grow(int(count) * (size + s.overhead())); err != nil {
		return nil, err
	}
	tasks := make([]*task.Task, 0, count)
	values := make([]string, len(e.matrix))
	for range count {
		next(values)
		made, err := s.tasks(values, f.reader)
		if err != nil {
			return nil, err
		}
		if tasks = append(tasks, made...); len(tasks) > shell.MaxValues {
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

// combination sets values to the nth combination. The last key changes fastest, as in nested loops.
func combination(axes []axis, n uint64, values []string) {
	for i, a := range slices.Backward(axes) {
		size := uint64(len(a.values))
		values[i], n = a.values[n%size], n/size
	}
}

func everyCombination(axes []axis) func(values []string) {
	var n uint64
	return func(values []string) {
		combination(axes, n, values)
		n++
	}
}

// randomCombinations yields distinct combinations by shuffling their numbers,
// storing only those that moved. A larger sample begins with the smaller one.
func randomCombinations(axes []axis, seed uint64) func(values []string) {
	// Keys beyond what 64 bits can number are drawn freely; the others keep the draws distinct.
	numbered, total := 0, uint64(1)
	for ; numbered < len(axes) && total <= math.MaxInt64/uint64(len(axes[numbered].values)); numbered++ {
		total *= uint64(len(axes[numbered].values))
	}
	random := rand.NewPCG(seed, 0) // its output is the same in every release of Go
	moved := map[uint64]uint64{}   // to the number plus one
	var n uint64
	return func(values []string) {
		pick := n + random.Uint64()%(total-n)
		combination(axes[:numbered], cmp.Or(moved[pick], pick+1)-1, values)
		moved[pick] = cmp.Or(moved[n], n+1)
		delete(moved, n)
		n++
		for i := numbered; i < len(axes); i++ {
			values[i] = axes[i].values[random.Uint64()%uint64(len(axes[i].values))]
		}
	}
}

func (f *yamlFile) recalled(key string) (value string) {
	if f.Recall != nil {
		value, _ = f.Recall(key)
	}
	return value
}

func (f *yamlFile) seed(c *Chunk, key string) uint64 {
	seed, err := strconv.ParseUint(f.recalled(key), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	c.Facts = append(c.Facts, Fact{Key: key, Value: strconv.FormatUint(seed, 10)})
	return seed
}

// listFiles returns what a pattern matches in the task's directory, or matched when it was first read.
// No match is not recorded, so the entry gets another chance when the file is read again.
func (f *yamlFile) listFiles(c *Chunk, pattern, dir string) (names []string, err error) {
	key := fmt.Sprintf("glob %q in %q", pattern, dir)
	value := f.recalled(key)
	for line := range strings.Lines(value) {
		if name, err := strconv.Unquote(strings.TrimSpace(line)); err == nil {
			names = append(names, name)
		}
	}
	if names == nil {
		if dir, err = task.ResolvePath(f.Dir, dir); err != nil {
			return nil, err
		}
		place, _ := task.ResolvePath(dir, pattern) // only a pattern that starts with ~NAME can fail
		names, err = aside.Do(place, func() ([]string, error) { return globFiles(pattern, dir) })
		if err != nil {
			return nil, err
		}
		var lines []byte
		for _, name := range names {
			lines = append(strconv.AppendQuote(lines, name), '\n') // a name need not be UTF-8
		}
		value = string(lines)
	}
	c.Facts = append(c.Facts, Fact{Key: key, Value: value, FromDisk: true})
	return names, nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// globFiles matches as the shell does in dir: sorted, relative if the pattern is, and without hidden files.
func globFiles(pattern, dir string) ([]string, error) {
	if strings.Contains(pattern, "**") {
		return nil, errors.New("a glob cannot hold **; write one */ for each level")
	}
	full, relative := strings.ReplaceAll(pattern, "[!", "[^"), false
	if rest, ok := strings.CutPrefix(full, "~/"); ok {
		home, err := task.ResolvePath(dir, "~")
		if err != nil {
			return nil, err
		}
		full = filepath.Join(globEscaper.Replace(home), rest)
	} else if relative = !filepath.IsAbs(full); relative {
		full = filepath.Join(globEscaper.Replace(dir), full)
	}
	matches, err := filepath.Glob(filepath.Clean(full))
	if err != nil {
		return nil, fmt.Errorf("%q is not a valid glob; check its [ ] and \\", clip(pattern))
	}
	parts, slash := strings.Split(filepath.Clean(full), "/"), pattern[len(strings.TrimRight(pattern, "/")):]
	var names []string
	for _, name := range matches {
		hidden := false
		for i, part := range strings.Split(name, "/") {
			hidden = hidden || strings.HasPrefix(part, ".") && i < len(parts) && !strings.HasPrefix(parts[i], ".")
		}
		if slash != "" {
			_, err = os.Stat(name + slash) // only a directory will do
		}
		if hidden || err != nil {
			continue
		}
		if relative {
			name, _ = filepath.Rel(dir, name) // both are absolute
			if strings.HasPrefix(pattern, "./") {
				name = "./" + name
			}
		}
		names = append(names, name+slash)
	}
	if names == nil {
		return nil, fmt.Errorf("no file matches %q in %s; mend the pattern, or set dir", clip(pattern), dir)
	}
	return names, nil
}

package taskfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

func isLaunchPlaceholder(name string) bool { return name == "gpu" || name == "id" }

// firstPlaceholder returns the name in the first unquoted {name} that nothing will fill in, or "".
func firstPlaceholder(command string) string {
	if !slices.ContainsFunc(shell.FindSlots(command, shell.AtWord), func(s shell.Slot) bool { return !isLaunchPlaceholder(s.Name) }) {
		return ""
	}
	for _, s := range shell.FindBashSlots(command) {
		if s.Quoting == shell.AtWord && !isLaunchPlaceholder(s.Name) {
			return s.Name
		}
	}
	return ""
}

// A matrixEntry is an entry with a matrix, ready to be filled in many times.
type matrixEntry struct {
	columns      []column
	index        map[string]int
	used         []string // for each column, the name by which a placeholder first calls it, or ""
	hidden       []int    // the columns that only set-up and options use
	unknown      []shell.Slot
	firstOfGroup map[string]string // the name of each group's first column
	warnings     []string

	run    shell.Template
	fixed  *task.Setup      // the set-up above the first line with a placeholder
	setup  []shell.Template // that line and the rest
	layers [2][]setting
	values map[setting]shell.Template // the settings that hold placeholders
	base   *task.Options              // all of the options, if none does
	dir    string
}

func (f *yamlFile) newMatrixEntry(e *yamlEntry) (s *matrixEntry, err error) {
	columns, err := e.columns()
	if err != nil {
		return nil, err
	}
	s = &matrixEntry{columns: columns, index: map[string]int{}, used: make([]string, len(columns)), values: map[setting]shell.Template{}, base: task.NewOptions()}
	s.firstOfGroup = map[string]string{}
	for i, c := range columns {
		for _, name := range c.names {
			s.index[name] = i
		}
		if key := e.matrix[c.of].key; e.groups[key] != nil {
			s.firstOfGroup[key] = cmp.Or(s.firstOfGroup[key], c.names[0])
		}
	}
	s.run = s.compile(e.run, shell.FindBashSlots(e.run))
	shown := slices.Clone(s.used)
	lines := e.setup
	s.layers[1] = e.settings
	if f.defaults != nil {
		s.layers[0] = f.defaults.settings
		if !e.ownSetupOnly {
			lines = slices.Concat(f.defaults.setup, lines)
		}
	}
	for _, line := range lines {
		if t := s.compile(line, shell.FindBashSlots(line)); t.Slots != nil || s.setup != nil {
			s.setup = append(s.setup, t)
			continue
		}
		s.fixed, err = stackSetup(s.fixed, []string{line})
		if err != nil {
			return nil, err
		}
	}
	for _, option := range slices.Concat(s.layers[:]...) {
		slots := shell.FindSlots(option.value, shell.AtText)
		switch option.key {
		case "sbatch":
			slots = shell.FindBashSlots(option.value)
		case "dir":
			s.dir = option.value
		}
		if t := s.compile(option.value, slots); t.Slots != nil {
			s.values[option] = t
		}
	}
	for i := range s.columns {
		if s.used[i] != "" && shown[i] == "" {
			s.hidden = append(s.hidden, i)
		}
	}
	if len(s.values) == 0 {
		s.base, err = applySettings(f.base, e.settings, nil)
		if err != nil {
			return nil, err
		}
	}
	return s, s.checkNames()
}

func (e *yamlEntry) size() (bytes int) {
	for _, s := range e.settings {
		bytes += len(s.key) + len(s.value)
	}
	for _, line := range e.setup {
		bytes += len(line) + 1
	}
	return bytes
}

// compile keeps the slots that the matrix fills.
func (s *matrixEntry) compile(text string, slots []shell.Slot) shell.Template {
	t := shell.Template{Text: text}
	for _, slot := range slots {
		if column, ok := s.index[slot.Name]; ok {
			slot.Index = column
			s.used[column] = cmp.Or(s.used[column], slot.Name)
			t.Slots = append(t.Slots, slot)
		} else if !isLaunchPlaceholder(slot.Name) {
			s.unknown = append(s.unknown, slot)
		}
	}
	return t
}

// nameOf returns the name of a column as a parameter.
func (s *matrixEntry) nameOf(column int) string {
	return cmp.Or(s.used[column], s.columns[column].names[0])
}

// checkNames looks for misspelt placeholders. Braces within quotes may be awk's
// or Python's, so they count only when they resemble a key that nothing uses.
func (s *matrixEntry) checkNames() error {
	const most = 20 // of each, since every pair is compared
	var keys, unused []string
	usedAxes := map[int]bool{} // a group may have a name only for its table of results
	for i, c := range s.columns {
		usedAxes[c.of] = usedAxes[c.of] || s.used[i] != ""
	}
	for _, c := range s.columns {
		if len(keys) < most {
			keys = append(keys, c.names...)
		}
		if !usedAxes[c.of] && len(unused) < most {
			unused = append(unused, c.names[0])
		}
	}
	for i, slot := range s.unknown {
		if name := s.firstOfGroup[slot.Name]; name != "" {
			return fmt.Errorf("{%s} stands for mappings; write {%s} and its like for their values", clip(slot.Name), clip(name))
		}
		if slot.Quoting == shell.AtWord || slot.Quoting == shell.AtText && len(unused) > 0 || i < most && text.Suggest(slot.Name, unused) != "" {
			hint := text.Suggest(slot.Name, keys)
			if hint == "" {
				hint = "; add it, or put it in quotes if it is no placeholder"
			}
			return fmt.Errorf("{%s} is no key of the matrix%s", clip(slot.Name), hint)
		} else if len(s.warnings) == 0 && (slot.Quoting == shell.AtText || i < most && len(slot.Name) > 2 && text.Suggest(slot.Name, keys) != "") {
			s.warnings = append(s.warnings, fmt.Sprintf("{%s} is no key of the matrix and stays as it is", clip(slot.Name)))
		}
	}
	for _, key := range unused {
		if regexp.MustCompile(`\$\{?` + regexp.QuoteMeta(key) + `\b|\{\s+` + regexp.QuoteMeta(key) + `\s*\}`).MatchString(s.run.Text) {
			return fmt.Errorf("nothing uses the matrix key %s; write {%[1]s}, with no $ or spaces", clip(key))
		}
		s.warnings = append(s.warnings, fmt.Sprintf("nothing uses the matrix key %s, so its values only repeat the command; put {%[1]s} in it", clip(key)))
	}
	return nil
}

// size is about the most bytes of text that one task holds for itself.
func (s *matrixEntry) size() (bytes int) {
	longest := make([]int, len(s.columns))
	for i, c := range s.columns {
		for _, value := range c.values {
			longest[i] = max(longest[i], len(value)+3*strings.Count(value, "'"))
		}
	}
	templates := append([]shell.Template{s.run}, s.setup...)
	for _, t := range s.values {
		templates = append(templates, t)
	}
	for _, t := range templates {
		bytes += len(t.Text)
		for _, slot := range t.Slots {
			bytes += longest[slot.Index] - (slot.End - slot.Start)
		}
	}
	return bytes
}

// overhead is about what one task costs besides its text.
func (s *matrixEntry) overhead() int {
	bytes := 160 + 4*len(s.columns) + 32*len(s.setup)
	if settings := len(s.layers[0]) + len(s.layers[1]); len(s.values) > 0 {
		bytes += 240 + settings*max(16, settings)
	}
	return bytes
}

// tasks makes the task of one combination. One bad combination makes the whole entry invalid.
func (s *matrixEntry) tasks(values []string, r *task.Reader) ([]*task.Task, error) {
	var faults []error
	fill := func(t shell.Template) string {
		text, err := t.Fill(values)
		if err != nil {
			faults = append(faults, err)
		}
		return text
	}
	var err error
	o, above := s.base, s.fixed
	for i := 0; i < len(s.layers) && len(s.values) > 0 && err == nil; i++ {
		o, err = applySettings(o, s.layers[i], func(option setting) string {
			if t, ok := s.values[option]; ok {
				return fill(t)
			}
			return option.value
		})
	}
	for i := 0; i < len(s.setup) && err == nil; i++ {
		above, err = stackSetup(above, []string{fill(s.setup[i])})
	}
	command := fill(s.run)
	if len(faults) > 0 {
		return nil, faults[0]
	} else if err != nil {
		return nil, err
	}
	tasks := r.Tasks(command, o, above)
	if tasks[0].Problem != "" {
		return nil, errors.New(tasks[0].Problem)
	}
	var variant uint64 // a sum, since the order of the keys means nothing
	for _, i := range s.hidden {
		variant += HashWords(HashWords(0, s.columns[i].fullName()), values[i])
	}
	for _, t := range tasks {
		if variant != 0 {
			t.OwnSpecial().Variant = variant
		}
	}
	return tasks, nil
}

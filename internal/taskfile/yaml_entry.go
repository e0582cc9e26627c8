package taskfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
	"gpuqueue/internal/yamlcut"
)

// maxYAMLSettings bounds one entry's options, each of which copies the list that it adds to.
const maxYAMLSettings = 1000

var homeVariable = regexp.MustCompile(`^\$(?:HOME|\{HOME\})(/|$)`)

// A yamlEntry is what an entry or defaults says, before defaults and matrix are applied.
type yamlEntry struct {
	line         int
	run          string
	hasRun       bool
	settings     []setting
	setup        []string
	ownSetupOnly bool // setup: no
	matrix       []axis
	groups       map[string]group // for the axes whose values are mappings
	exclude      []exclusion
	sample       int
	err          error
}

// A setting is an option as typed. An empty list is one with no value and clears set.
type setting struct {
	key, value string
	clears     bool
}

// readEntry reads a piece, and notes its anchors and residue in c.
func (f *yamlFile) readEntry(p *yamlcut.Piece, c *Chunk) *yamlEntry {
	e := &yamlEntry{}
	var comments []string
	var residue []byte
	for _, s := range p.Comments {
		before := strings.TrimRight(f.text[p.Start:s.Start], " \t")
		if comment := s.In(f.text); yamlcut.IsDirective(comment) || !strings.HasSuffix(before, "\n") {
			comments = append(comments, comment)
		} else {
			end := s.End + strings.IndexByte(f.text[s.End:], '\n') + 1
			residue = append(residue, f.text[p.Start+len(before):end]...)
		}
	}
	c.Residue = string(residue)
	if p.MidLine && c.Residue == "" {
		c.Residue = "\n"
	}
	switch {
	case p.Kind == yamlcut.Faulty:
		e.err = errors.New(p.Problem)
	case len(c.Text) > shell.MaxBytes:
		e.err = errYAMLSize
	case p.Kind == yamlcut.Command:
		e.run = p.Body.In(f.text)
	default:
		e.err = f.readItem(e, p, c)
	}
	e.run = strings.Trim(e.run, yamlcut.Blanks)
	if e.err != nil {
		return e
	}
	var inner []string
	if f.tally.pass == making {
		e.run, inner = cutBashComments(e.run)
	}
	e.err = e.readDirectives(append(comments, inner...))
	switch {
	case e.err != nil:
	case e.run == "":
		e.err = errors.New("the entry has no command; give it run: COMMAND")
	case yamlcut.GluedKey(e.run) != "":
		e.err = yamlcut.BadSpacing(e.run)
	case e.sample > 0 && e.matrix == nil:
		e.err = errors.New("sample draws from a matrix; add one or remove sample")
	case e.exclude != nil && e.matrix == nil:
		e.err = errors.New("exclude drops combinations of a matrix; add one or remove exclude (device picks GPUs)")
	}
	return e
}

func (f *yamlFile) readItem(e *yamlEntry, p *yamlcut.Piece, c *Chunk) error {
	source := p.Source(f.text)
	list, err := f.decode(source, c)
	if err != nil || f.tally.pass == countingAliases {
		return err
	}
	if list.Kind != yaml.SequenceNode || len(list.Content) != 1 {
		return errors.New("this is not one entry; look for a stray comma or line break")
	}
	item := unalias(list.Content[0])
	switch item.Kind {
	case yaml.MappingNode:
		err = e.readMapping(item)
	case yaml.ScalarNode:
		err = e.readKey("run", item)
	default:
		err = errors.New("an entry is a command or a mapping with run:, not a list; remove the extra dash or brackets")
	}
	if err == nil && foldsBadly(list, source) {
		err = errors.New(`YAML joins these lines into one, which breaks a final \ or a "- " item; use run: | for lines of bash, and line up a list's dashes`)
	}
	return err
}

// foldsBadly reports whether YAML has joined lines that were clearly meant to stay apart.
func foldsBadly(item *yaml.Node, source string) bool {
	var escapedSpaces int
	heads := map[string]bool{} // what stands before a " - " in a plain scalar
	var visit func(*yaml.Node)
	visit = func(n *yaml.Node) {
		if n.Style&yaml.DoubleQuotedStyle == 0 {
			escapedSpaces += strings.Count(n.Value, `\ `)
		}
		if head, _, ok := strings.Cut(n.Value, " - "); ok && n.Style == 0 {
			heads["- "+head] = true
		}
		for _, child := range n.Content {
			visit(child)
		}
	}
	visit(item)
	for line := range strings.Lines(source) {
		if heads[strings.TrimSpace(line)] {
			return true
		}
	}
	return escapedSpaces > strings.Count(source, `\ `)
}

func (e *yamlEntry) readMapping(n *yaml.Node) error {
	pairs, err := yamlPairs(n, func(key string) string {
		key = strings.ToLower(key)
		if slices.Contains(yamlcut.RunKeys, key) {
			return "run"
		}
		return key
	})
	// All keys are read, so that an invalid entry still shows its command and name.
	for _, pair := range pairs {
		known := slices.Contains(yamlcut.EntryKeys, pair.key)
		if !known && err != nil {
			continue
		}
		fault := e.readKey(pair.key, pair.value)
		if !known && (strings.Contains(pair.key, " ") || n.Style&yaml.FlowStyle != 0 && isNull(pair.value)) {
			fault = fmt.Errorf(`YAML reads %q as a key, because of a comma or ": " in a value; put that value in quotes`, clip(pair.key))
		}
		if err == nil {
			err = fault
		}
	}
	if err == nil && len(e.settings) > maxYAMLSettings {
		return fmt.Errorf("more than %d options and variables; move the variables into a file and source it in setup", maxYAMLSettings)
	}
	return err
}

func (e *yamlEntry) readKey(key string, n *yaml.Node) (err error) {
	value, single := scalarText(n)
	values, flat := scalarTexts(n)
	switch {
	case !slices.Contains(yamlcut.EntryKeys, key):
		return task.UnknownOption(key, yamlcut.EntryKeys)
	case key == "matrix":
		return e.readMatrix(n)
	case key == "exclude":
		return e.readExclude(n)
	case key == "env" && !single && n.Kind == yaml.MappingNode:
		return e.readEnv(n)
	case !flat:
		return fmt.Errorf(`%s takes text, not a mapping or nested list; put a value that holds ": " in quotes`, key)
	case key == "setup":
		e.readSetup(values)
	case task.ListOptions[key]:
		if len(values) == 0 || isNull(n) && value != "" {
			e.settings = append(e.settings, setting{key: key, clears: true})
			return nil
		}
		if key == "after" || key == "after-any" || key == "device" {
			values = []string{strings.Join(values, ",")}
		}
		for _, value := range values {
			e.settings = append(e.settings, setting{key: key, value: value})
		}
	case !single:
		return fmt.Errorf("%s takes one value, not a list; write it without brackets or dashes", key)
	case key == "run":
		e.run = value
		e.hasRun = true
		if isNull(n) {
			e.run = ""
		}
	case key == "sample":
		e.sample, err = sampleSize(value)
	case isNull(n) && value != "~": // a lone ~ is the home directory
		e.settings = append(e.settings, setting{key: key})
	case key == "dir" || key == "log":
		e.settings = append(e.settings, setting{key: key, value: homeVariable.ReplaceAllString(value, "~$1")})
	default:
		e.settings = append(e.settings, setting{key: key, value: value})
	}
	return err
}

func (e *yamlEntry) readSetup(lines []string) {
	if len(lines) == 0 || len(lines) == 1 && meansNone(lines[0]) {
		e.ownSetupOnly = true
	} else {
		e.setup = lines
	}
}

func meansNone(value string) bool {
	if yes, err := text.ParseYesNo(value); err == nil {
		return !yes
	}
	return slices.Contains([]string{"none", "null", "~", ""}, strings.ToLower(value))
}

func (e *yamlEntry) readEnv(n *yaml.Node) error {
	pairs, err := yamlPairs(n, strings.TrimSpace)
	for _, pair := range pairs {
		value, ok := scalarText(pair.value)
		if !ok || strings.Contains(pair.key, "=") || n.Style&yaml.FlowStyle != 0 && isNull(pair.value) && value == "" {
			return fmt.Errorf("env: %q needs one value; write NAME: value, with quotes around a value that holds a comma or brackets", clip(pair.key))
		}
		e.settings = append(e.settings, setting{key: "env", value: pair.key + "=" + value})
	}
	return err
}

// readDirectives adds the options of the #gq comments. Their values are read later, once a matrix has filled them in.
func (e *yamlEntry) readDirectives(comments []string) error {
	var lines strings.Builder
	for _, comment := range comments {
		if _, words, ok := task.FindDirective(comment, false); ok {
			lines.WriteString(words + "\n")
		}
	}
	if lines.Len() == 0 {
		return nil
	}
	d := task.ReadDirectiveTo(e.addSetting, lines.String(), nil)
	if d.Each || d.Setup || d.Reset {
		return errors.New("#gq: in YAML, #gq takes key=value; set-up goes under setup, and loops under matrix")
	}
	e.ownSetupOnly = e.ownSetupOnly || d.NoSetup
	return d.Err
}

func (e *yamlEntry) addSetting(key, value string) error {
	if len(e.settings) >= maxYAMLSettings {
		return fmt.Errorf("more than %d options; remove some", maxYAMLSettings)
	}
	e.settings = append(e.settings, setting{key: key, value: value})
	return nil
}

// cutBashComments returns a command without the comment that ends it, and the comments
// that may hold a #gq. A line that is commented out keeps its #gq to itself.
func cutBashComments(command string) (string, []string) {
	if !strings.Contains(command, "#") {
		return command, nil
	}
	file, err := shell.ParseWithComments(command)
	if err != nil {
		return command, nil // the task's reader reports it
	}
	var comments []string
	end := len(command)
	syntax.Walk(file, func(n syntax.Node) bool {
		if comment, ok := n.(*syntax.Comment); ok {
			at, line := min(shell.Offset(comment.Hash), len(command)), "#"+comment.Text
			if !strings.HasSuffix(strings.TrimRight(command[:at], " \t"), "\n") || yamlcut.IsDirective(line) {
				comments = append(comments, line)
			}
			if command[at:] == line {
				end = at
			}
		}
		return true
	})
	return strings.TrimRight(command[:end], yamlcut.Blanks), comments
}

// applySettings returns base with the settings on top, after fill, if any, has
// had each value. Variables add to those of base; all else replaces.
func applySettings(base *task.Options, settings []setting, fill func(setting) string) (*task.Options, error) {
	if len(settings) == 0 {
		return base, nil
	}
	o := *base
	for _, s := range settings {
		switch {
		case s.key == "after":
			o.After = nil
		case s.key == "after-any":
			o.AfterAny = nil
		case s.key == "device":
			o.Devices = nil
		case s.key == "sbatch":
			o.Sbatch = nil
		case s.key == "env" && s.clears:
			o.Env = nil
		}
	}
	for _, s := range settings {
		if s.clears {
			continue
		}
		if fill != nil {
			s.value = fill(s)
		}
		if err := o.Set(s.key, s.value); err != nil {
			return nil, err
		}
	}
	return &o, nil
}

// stackSetup puts lines of set-up below those above.
func stackSetup(above *task.Setup, lines []string) (*task.Setup, error) {
	for _, code := range lines {
		if _, err := shell.Parse(code); err != nil {
			return nil, fmt.Errorf("setup: %w", err)
		}
		above = &task.Setup{Above: above, Code: strings.TrimSpace(code)}
	}
	return above, nil
}

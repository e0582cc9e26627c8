package taskfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/yamlcut"
)

var (
	errYAMLSize  = errors.New("the entry is larger than 1 MiB, its aliases included; move the bulk into a file")
	errYAMLDepth = fmt.Errorf("the entry is nested more than %d levels deep; flatten it", shell.MaxNesting)

	yamlAlias       = regexp.MustCompile(`\*[\w-]+`)
	yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
)

// An extent is what a node would amount to with its aliases written out.
type extent struct{ bytes, nodes, depth int }

// anchors are the named nodes of the pieces that have been decoded so far.
type anchors struct {
	nodes   map[string]*yaml.Node
	extents map[*yaml.Node]extent
}

func newAnchors() anchors {
	return anchors{nodes: map[string]*yaml.Node{}, extents: map[*yaml.Node]extent{}}
}

// decode parses one piece, whose aliases may point into earlier ones, and notes its anchors in c.
func (a anchors) decode(source string, c *Chunk) (*yaml.Node, extent, error) {
	if len(source) > shell.MaxBytes {
		return nil, extent{}, errYAMLSize
	}
	var names []string
	for _, alias := range yamlAlias.FindAllString(source, -1) {
		if a.nodes[alias[1:]] != nil {
			names = append(names, alias[1:])
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	c.Uses = append(slices.Clip(c.Uses), names...)

	// yaml.v3 refuses an alias that it has not seen, so stand-ins go first.
	standIns := ""
	if len(names) > 0 {
		standIns = "- [&" + strings.Join(names, " 0, &") + " 0]\n---\n"
	}
	decoder := yaml.NewDecoder(strings.NewReader(standIns + source))
	var first, doc yaml.Node
	if standIns != "" {
		if err := decoder.Decode(&first); err != nil {
			return nil, extent{}, explainYAML(err, source)
		}
	}
	if err := decoder.Decode(&doc); err != nil {
		return nil, extent{}, explainYAML(err, source)
	}
	if err := decoder.Decode(&first); !errors.Is(err, io.EOF) {
		return nil, extent{}, explainYAML(errors.New("text follows its end"), source)
	}
	root := doc.Content[0]
	size, err := a.link(root, 1, c)
	return root, size, err
}

// link points aliases at the real nodes, and measures n without following them.
func (a anchors) link(n *yaml.Node, level int, c *Chunk) (extent, error) {
	size := extent{len(n.Value) + 1, 1, 1}
	switch {
	case level > shell.MaxNesting:
		return size, errYAMLDepth
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		return size, fmt.Errorf("YAML reads %s as a tag; put the text in quotes", clip(n.Tag))
	case n.Style == 0 && yamlcut.HasOddSpace(n.Value):
		return size, yamlcut.BadSpacing(n.Value)
	case n.Kind == yaml.AliasNode:
		var whole bool
		n.Alias = a.nodes[n.Value]
		size, whole = a.extents[n.Alias]
		if !whole {
			return size, fmt.Errorf("*%s is part of itself or of an invalid entry; mend &%[1]s", clip(n.Value))
		}
	case n.Anchor != "":
		a.nodes[n.Anchor] = n
		c.Defines = append(c.Defines, n.Anchor)
	}
	for _, child := range n.Content {
		part, err := a.link(child, level+1, c)
		if err != nil {
			return size, err
		}
		size = extent{size.bytes + part.bytes, size.nodes + part.nodes, max(size.depth, part.depth+1)}
	}
	switch {
	case size.bytes > shell.MaxBytes:
		return size, errYAMLSize
	case size.depth > shell.MaxNesting:
		return size, errYAMLDepth
	case n.Anchor != "":
		a.extents[n] = size
	}
	return size, nil
}

// explainYAML adds the likely next step to an error of yaml.v3, whose line numbers count within the piece.
func explainYAML(err error, source string) error {
	for line := range strings.Lines(source) {
		if spacing := yamlcut.BadSpacing(strings.TrimLeft(strings.TrimRight(line, yamlcut.Blanks), "- \t")); spacing != nil {
			return spacing
		}
	}
	cause := yamlErrorPrefix.ReplaceAllString(err.Error(), "")
	hint := "line up the keys, and put a command in quotes if it starts with one of \"'[{*&!|>"
	switch {
	case strings.Contains(cause, "max depth"):
		return errYAMLDepth
	case strings.Contains(cause, "unknown anchor"):
		hint = "define it above, or put the text in quotes"
	case strings.Contains(cause, "UTF-8") || strings.Contains(cause, "control char") || strings.Contains(cause, "Unicode"):
		hint = "remove the character, or save the file as UTF-8"
	case strings.Contains(cause, "escape") || strings.Contains(cause, "hexdecimal"):
		hint = `within " " a backslash is YAML's; use ' ' or run: |`
	case strings.Contains(source, "\n\t") || strings.Contains(cause, "tab char"):
		hint = "indent with spaces, not tabs"
	case strings.Contains(cause, "mapping values"):
		hint = `an entry with options starts "- run:" and its keys line up; a value that holds ": " needs quotes`
	case strings.Contains(cause, "expected ','"):
		hint = "within { } or [ ], a value that holds any of {}[],? needs quotes"
	case strings.Contains(source, ": {"):
		hint = "line up the keys, and put a value in quotes if it starts with a {placeholder}"
	}
	return fmt.Errorf("not valid YAML (%s); %s", cause, hint)
}

func unalias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func holdsAnchor(n *yaml.Node) bool {
	return n.Anchor != "" || slices.ContainsFunc(n.Content, holdsAnchor)
}

// scalarText returns a scalar as it was typed. It also takes "gpus: {n}", which to YAML is a mapping.
func scalarText(n *yaml.Node) (string, bool) {
	n = unalias(n)
	if n.Kind == yaml.MappingNode && len(n.Content) == 2 && isNull(n.Content[1]) && n.Content[1].Value == "" {
		name := "{" + n.Content[0].Value + "}"
		return name, n.Style&yaml.FlowStyle != 0 && shell.Placeholder.FindString(name) == name
	}
	return n.Value, n.Kind == yaml.ScalarNode
}

// scalarTexts returns a scalar, or the scalars of a list.
func scalarTexts(n *yaml.Node) (values []string, ok bool) {
	items := []*yaml.Node{n}
	n = unalias(n)
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	for _, item := range items {
		value, ok := scalarText(item)
		if !ok {
			return nil, false
		}
		values = append(values, value)
	}
	return values, true
}

type yamlPair struct {
	key   string
	value *yaml.Node
}

// yamlPairs lists a mapping's keys, as canon spells them, with << merged in.
func yamlPairs(n *yaml.Node, canon func(string) string) ([]yamlPair, error) {
	n = unalias(n)
	if n.Kind != yaml.MappingNode {
		return nil, errors.New("expected key: value pairs; check the dashes and the indent")
	}
	var pairs []yamlPair
	var merged []*yaml.Node
	seen := map[string]bool{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := canon(unalias(n.Content[i]).Value), unalias(n.Content[i+1])
		switch {
		case key == "<<" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key == "<<":
			merged = append(merged, value)
		case seen[key]:
			return nil, fmt.Errorf("%s appears twice; remove one, or start a new entry with a dash", clip(key))
		default:
			seen[key] = true
			pairs = append(pairs, yamlPair{key, value})
		}
	}
	for _, source := range merged {
		more, err := yamlPairs(source, canon)
		if err != nil {
			return nil, err
		}
		for _, pair := range more {
			if !seen[pair.key] {
				seen[pair.key] = true
				pairs = append(pairs, pair)
			}
		}
	}
	return pairs, nil
}

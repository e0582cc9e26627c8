package setting

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	"gopkg.in/yaml.v3"

	"gpuqueue/internal/text"
)

// A reader reads config files into flags.
type reader struct {
	flags       *pflag.FlagSet
	machineFile string
	machine     Machine
}

// readConfig sets the settings that are still unset from a config file, if it exists.
func (r *reader) readConfig(path string, machine bool) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) { // a service's HOME may be /dev/null
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w; its settings may limit what you take, so make it readable or remove it", err)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(document.Content) == 0 || document.Content[0].Tag == "!!null" {
		return nil
	}
	top := document.Content[0]
	if top.Kind != yaml.MappingNode {
		return fmt.Errorf("%s:%d: write one setting on each line, such as `max-per-user: 2`", path, top.Line)
	}
	var caps *yaml.Node
	seen := map[string]bool{}
	for i := 0; i < len(top.Content); i += 2 {
		key := top.Content[i]
		value := top.Content[i+1]
		name := strings.ToLower(strings.ReplaceAll(strings.TrimLeft(key.Value, "-"), "_", "-"))
		place := fmt.Sprintf("%s:%d", path, key.Line)
		switch {
		case seen[name]:
			return fmt.Errorf("%s: %s is set twice; keep one", place, name)
		case name == "caps" && machine:
			caps = value
		case name == "caps":
			return fmt.Errorf("%s: caps belong in %s; set your own with max-per-user", place, r.machineFile)
		case name == "borrow" && machine: // there it allows borrowing, and turns it on for nobody
			r.machine.AllowsBorrowing, err = text.ParseYesNo(value.Value)
			if err != nil {
				return fmt.Errorf("%s: borrow: %s", place, Quoting(value.Value, "give true or false"))
			}
		default:
			if name == "max-per-user" && machine {
				r.machine.GaveMaxPerUser = !r.flags.Changed(name)
			}
			if err := r.configure(name, value, place); err != nil {
				return err
			}
		}
		seen[name] = true
	}
	return r.readCaps(caps, path)
}

func (r *reader) configure(name string, node *yaml.Node, place string) error {
	f := r.flags.Lookup(name)
	if f == nil && strings.Contains(name, ":") {
		return fmt.Errorf("%s: put a space after the setting's colon", place)
	}
	if f == nil {
		var names []string
		r.flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		return fmt.Errorf("%s: unknown setting %q%s", place, name, cmp.Or(text.Suggest(name, names), "; the keys are the flags of `gpuqueue --help`"))
	}
	if f.Changed || node.Tag == "!!null" {
		return nil
	}
	nodes := []*yaml.Node{node}
	if _, takesList := f.Value.(pflag.SliceValue); takesList && node.Kind == yaml.SequenceNode {
		nodes = node.Content
	}
	var values []string
	for _, n := range nodes {
		if n.Kind != yaml.ScalarNode {
			return fmt.Errorf("%s: %s takes a plain value; put it in quotes if it has brackets or a colon", place, name)
		}
		values = append(values, n.Value)
	}
	return setFlag(f, values, place)
}

// readCaps finds the cap that the machine gives the user's name, their number, or else "*".
func (r *reader) readCaps(caps *yaml.Node, path string) error {
	if caps == nil {
		return nil
	}
	var byName map[string]string
	if err := caps.Decode(&byName); err != nil {
		return fmt.Errorf("%s:%d: caps takes user names and numbers, such as {NAME: 4, \"*\": 2}", path, caps.Line)
	}
	for _, name := range []string{text.User(os.Getuid()), strconv.Itoa(os.Getuid()), "*"} {
		given, ok := byName[name]
		if !ok {
			continue
		}
		limit, err := ParseCap(given)
		if err != nil {
			return fmt.Errorf("%s:%d: the cap for %s: %w", path, caps.Line, name, err)
		}
		r.machine.Cap = limit
		break
	}
	return nil
}

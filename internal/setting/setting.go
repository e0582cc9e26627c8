// Package setting gives flags their values. A setting comes from its flag, else
// its variable, else the user's config file, else the machine's. Which settings
// there are is for the caller to say.
package setting

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"gpuqueue/internal/text"
)

// A Machine is what the machine's config file says of the user's share.
type Machine struct {
	Cap             int  // from its caps; 0 for none
	GaveMaxPerUser  bool // that setting is from there too
	AllowsBorrowing bool // --borrow may pass both
}

// Resolve sets the flags that the command line has not.
func Resolve(flags *pflag.FlagSet, machineFile string) (Machine, error) {
	if err := readVariables(flags); err != nil {
		return Machine{}, err
	}
	r := reader{flags: flags, machineFile: machineFile}
	if path := userFile(); path != "" {
		if err := r.readConfig(path, false); err != nil {
			return Machine{}, err
		}
	}
	if err := r.readConfig(machineFile, true); err != nil {
		return Machine{}, err
	}
	return r.machine, nil
}

func readVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		given := os.Getenv(Variable(f.Name))
		if given == "" || f.Changed || err != nil {
			return
		}
		values := []string{given}
		if f.Name == "notify" { // a URL may hold a comma
			values = strings.Fields(given)
		}
		err = setFlag(f, values, Variable(f.Name))
	})
	return err
}

const variablePrefix = "GPUQUEUE_"

// Variable is the name of a flag's environment variable.
func Variable(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func setFlag(f *pflag.Flag, values []string, place string) error {
	for _, v := range values {
		if f.Value.Type() == "bool" {
			yes, err := text.ParseYesNo(v)
			if err != nil {
				return fmt.Errorf("%s: %s: %s", place, f.Name, Quoting(v, "give true or false"))
			}
			v = strconv.FormatBool(yes)
		}
		if err := f.Value.Set(v); err != nil {
			return fmt.Errorf("%s: %s: %s", place, f.Name, Quoting(v, err.Error()))
		}
	}
	f.Changed = true
	return nil
}

// StrayVariables warns of variables that look like mistyped settings.
func StrayVariables(flags *pflag.FlagSet) (warnings []string) {
	var known []string
	flags.VisitAll(func(f *pflag.Flag) { known = append(known, strings.TrimPrefix(Variable(f.Name), variablePrefix)) })
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		// The runner's own variables, which a task or --on-event's command gets, are no settings.
		if rest, ours := strings.CutPrefix(name, variablePrefix); ours && !slices.Contains(known, rest) && rest != "EVENT" {
			if hint := text.Suggest(rest, known); hint != "" {
				warnings = append(warnings, name+" is no setting, and is ignored"+strings.Replace(hint, `"`, `"`+variablePrefix, 1))
			}
		}
	}
	return warnings
}

package usage

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpuqueue/internal/setting"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// Words that users of other queues try first.
var synonyms = map[string]string{
	"ls": "status", "list": "status", "ps": "status", "kill": "cancel", "stop": "cancel", "rm": "cancel", "remove": "cancel",
	"submit": "add", "restart": "retry", "clean": "prune", "follow": "logs", "tail": "logs", "version": "--version",
}

// noCommand refuses a word that is none of c's commands.
func noCommand(c *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if c.Flags().Changed("notify") {
		return errors.New("a word is left over, and may be a secret; give each URL a --notify of its own, and no command")
	}
	var names []string
	for _, sub := range c.Commands() {
		names = append(names, sub.Name())
	}
	word := args[0]
	hint := cmp.Or(text.Suggest(word, names), fmt.Sprintf("; `%s --help` lists the commands", c.CommandPath()))
	info, err := os.Stat(word)
	switch {
	case c.HasParent():
	case synonyms[word] != "":
		hint = fmt.Sprintf("; did you mean %q?", synonyms[word])
	case err == nil && !info.IsDir() || strings.ContainsAny(word, "./"):
		hint = "; to run a task file, use: gpuqueue --file " + shell.Word(word)
	case len(args) > 1 && text.Suggest(word, names) == "":
		hint = "; to queue a command, put `gpuqueue add --` before it"
	}
	return WithoutURLs(fmt.Errorf("unknown command %q%s", word, hint))
}

// AtMost refuses further arguments.
func AtMost(n int) cobra.PositionalArgs {
	return func(c *cobra.Command, args []string) error {
		if len(args) > n {
			return fmt.Errorf("%q is one argument too many; the form is `%s`", args[n], c.UseLine())
		}
		return nil
	}
}

func explainFlag(c *cobra.Command, err error) error {
	if words := c.Flags().Args(); !c.HasParent() && len(words) > 0 {
		return noCommand(c, words) // the flag may be that of a mistyped command
	}
	help := fmt.Sprintf("; see `%s --help`", c.CommandPath())
	var invalid *pflag.InvalidValueError
	var unknown *pflag.NotExistError
	switch {
	case errors.As(err, &invalid):
		name := invalid.GetFlag().Name
		cause := invalid.Unwrap().Error()
		if invalid.GetFlag().Value.Type() == "bool" {
			cause = "give true, false or no value"
		}
		err = fmt.Errorf("--%s: %s", name, setting.Quoting(invalid.GetValue(), strings.TrimPrefix(cause, "option "+name+": ")))
	case errors.As(err, &unknown):
		var names []string
		c.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
		name := unknown.GetSpecifiedName()
		dashes := "--"
		if short := unknown.GetSpecifiedShortnames(); short != "" {
			name, _, _ = strings.Cut(short, "=")
			dashes = "-"
		}
		hint := text.Suggest("--"+name, names)
		if dashes == "--" && c.Root().Flags().Lookup(name) != nil {
			hint = fmt.Sprintf("; the runner takes it, but `%s` does not", c.CommandPath())
		}
		err = fmt.Errorf("unknown flag: %s%s%s", dashes, name, cmp.Or(hint, help))
	default:
		err = fmt.Errorf("%w%s", err, help)
	}
	return WithoutURLs(err)
}

var urlBody = regexp.MustCompile(`://(?:\\.|[^\s"])+`)

// WithoutURLs is for errors that quote a setting: a notification URL holds a secret, and a slip can put it in any place.
func WithoutURLs(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(urlBody.ReplaceAllString(err.Error(), "://***"))
}

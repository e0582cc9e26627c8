// Package usage lays out the help of the commands, and explains a mistyped command or flag.
package usage

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpuqueue/internal/screen"
)

// A Section is a heading in the help, with the names of the flags that stand under it.
type Section struct {
	Title string
	Flags []string
}

// Polish fits the help of a whole tree of commands to the terminal, and lets it explain a mistyped
// command, flag, topic or shell. Flags that are in no section come first.
func Polish(root *cobra.Command, sections []Section) {
	root.Args = noCommand
	root.SetFlagErrorFunc(explainFlag)
	cobra.AddTemplateFunc("flagSections", func(c *cobra.Command) string {
		return listFlags(c.LocalFlags(), sections, screen.Of(os.Stdout).Width)
	})
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(),
		"Flags:\n{{.LocalFlags.FlagUsages | trimTrailingWhitespaces}}", "{{flagSections .}}", 1))
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, c := range root.Commands() {
		switch c.Name() {
		case "help":
			c.Args = func(_ *cobra.Command, args []string) error {
				if found, _, _ := root.Find(args); found == root {
					return noCommand(root, args)
				}
				return nil
			}
		case "completion":
			c.Short = "Print a completion script for bash, zsh or fish"
			c.Args = noCommand
			c.RunE = func(c *cobra.Command, _ []string) error { return c.Help() }
		}
	}
}

// fewestFlags is how many of a section's flags a command must have for the heading to be worth its lines.
const fewestFlags = 3

// listFlags lists a command's flags under their headings. A width of 0 wraps nothing.
func listFlags(flags *pflag.FlagSet, sections []Section, width int) string {
	var blocks []string
	listed := map[*pflag.Flag]bool{}
	for _, section := range sections {
		var own []*pflag.Flag
		for _, name := range section.Flags {
			if f := flags.Lookup(name); f != nil && !f.Hidden {
				own = append(own, f)
			}
		}
		if len(own) < fewestFlags {
			continue
		}
		for _, f := range own {
			listed[f] = true
		}
		blocks = append(blocks, block(section.Title, own, width))
	}

	var first []*pflag.Flag
	flags.VisitAll(func(f *pflag.Flag) {
		if !listed[f] {
			first = append(first, f)
		}
	})
	return strings.Join(slices.Insert(blocks, 0, block("Flags", first, width)), "\n\n")
}

func block(title string, flags []*pflag.Flag, width int) string {
	set := pflag.NewFlagSet(title, pflag.ContinueOnError)
	set.SortFlags = false
	for _, f := range flags {
		set.AddFlag(f)
	}
	return title + ":\n" + strings.TrimRight(set.FlagUsagesWrapped(width), "\n")
}

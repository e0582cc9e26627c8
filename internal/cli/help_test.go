package cli

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

func TestHelpFitsEightyColumns(t *testing.T) {
	root := Command()
	for _, c := range append(root.Commands(), root) {
		for _, line := range strings.Split(c.Long+"\n"+c.Example, "\n") {
			if utf8.RuneCountInString(line) > 80 {
				t.Errorf("the help of %s has a long line: %s", c.Name(), line)
			}
		}
	}
}

func TestHelpSectionsNameOnlyFlags(t *testing.T) {
	root := Command()
	commands := append(root.Commands(), root)
	for _, section := range helpSections {
		for _, name := range section.Flags {
			if !slices.ContainsFunc(commands, func(c *cobra.Command) bool { return c.Flags().Lookup(name) != nil }) {
				t.Errorf("no command has --%s, which is under %q", name, section.Title)
			}
		}
	}
}

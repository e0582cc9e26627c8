package usage

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestFlagsStandUnderTheirHeadingUnlessTheyAreFew(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, name := range []string{"a", "b", "c", "d", "e", "f", "g"} {
		flags.Bool(name, false, "")
	}
	flags.Lookup("g").Hidden = true
	sections := []Section{{"Few", []string{"e", "f", "g", "absent"}}, {"Many", []string{"c", "a", "b"}}}

	got := strings.Join(strings.Fields(listFlags(flags, sections, 0)), " ")
	if want := "Flags: --d --e --f Many: --c --a --b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

package text

import (
	"os/exec"
	"strings"
	"testing"
)

func TestBashReadsAQuotedWordBackInAnyLocale(t *testing.T) {
	for _, word := range []string{"", "a b", `it's "$HOME" \n`, "two\nlines\t\\'", "\u2028\u0085 二 😀", "\xff7\x017"} {
		for _, locale := range []string{"C", "C.UTF-8"} {
			cmd := exec.Command("bash", "-c", "printf %s "+Quote(word))
			cmd.Env = []string{"LC_ALL=" + locale}
			if out, err := cmd.Output(); err != nil || string(out) != word || strings.Contains(Quote(word), "\n") {
				t.Errorf("%q as %s reads %q under %s (%v)", word, Quote(word), out, locale, err)
			}
		}
	}
}

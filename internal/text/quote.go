package text

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Quote writes s, which holds no NUL, as one bash word on one line. It escapes
// bytes, since bash reads the \u that syntax.Quote writes only in a UTF-8 locale.
func Quote(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, isControl) {
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch i := strings.IndexRune("\n\t\r\\'", r); {
		case i >= 0:
			b.WriteString(`\` + `ntr\'`[i:i+1])
		case r == utf8.RuneError || isControl(r):
			for _, c := range []byte(s[:size]) {
				fmt.Fprintf(&b, `\%03o`, c)
			}
		default:
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return "$'" + b.String() + "'"
}

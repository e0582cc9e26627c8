package text

import (
	"fmt"
	"strings"
)

// Suggest returns `; did you mean "x"?` for the choice closest to a mistyped
// word, or "" when none is close.
func Suggest(word string, choices []string) string {
	if len(word) > 100 {
		return ""
	}
	best := ""
	least := 2 + min(len(word)/4, 2)
	for _, choice := range choices {
		d := distance(strings.ToLower(word), strings.ToLower(choice))
		if len(word) > 2 && strings.HasPrefix(choice, word) {
			d = min(d, 1)
		}
		if d < least {
			best = choice
			least = d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// distance counts the insertions, deletions, changes and swaps of neighbours between a and b.
func distance(a, b string) int {
	var older, last []int
	for i := 0; i <= len(a); i++ {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = last[j-1]
			default:
				row[j] = 1 + min(last[j-1], last[j], row[j-1])
				swapped := i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]
				if swapped {
					row[j] = min(row[j], 1+older[j-2])
				}
			}
		}
		older = last
		last = row
	}
	return last[len(b)]
}

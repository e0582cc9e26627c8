package snapshot

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuqueue/internal/git"
)

// Spellings returns the ways in which a script may write the absolute path of a directory, which has the given names.
func Spellings(names ...string) (spellings []string) {
	home, _ := os.UserHomeDir() // without one, there are fewer
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "" }) {
		spellings = append(spellings, name)
		for _, dir := range []string{home, git.Physical(home)} {
			if rest, ok := strings.CutPrefix(name, dir+"/"); ok && home != "" {
				for _, start := range []string{home, "~", "$HOME", "${HOME}", `"$HOME"`, `"${HOME}"`} {
					spellings = append(spellings, start+"/"+rest)
				}
			}
		}
	}
	for _, spelling := range spellings {
		spellings = append(spellings, strings.ReplaceAll(spelling, " ", `\ `))
	}
	slices.Sort(spellings)
	return slices.Compact(spellings)
}

const (
	// wordEnds are the characters that end a path in a script, or in a list of paths.
	wordEnds = " \t\r\n\"'`:;,=|&<>()]}"
	// expansions begin a part of a path that only running the script would give.
	expansions = "$*?[{\\"
)

// Mentions finds the absolute paths in a text that lead to a project's code. For each, it returns the
// offset at which the project's own path ends. isCode is asked about paths from the root, such as "." and "src".
func Mentions(content string, spellings []string, isCode func(path string) bool) (ends []int) {
	for _, spelling := range spellings {
		for from := 0; ; {
			found := strings.Index(content[from:], spelling)
			if found < 0 {
				break
			}
			start := from + found
			from = start + len(spelling)
			if beginsPath(content[:start]) && leadsToCode(content[from:], isCode) {
				ends = append(ends, from)
			}
		}
	}
	slices.Sort(ends)
	return slices.Compact(ends)
}

// beginsPath reports whether a path can begin after a text. One that follows host: is on another machine.
func beginsPath(before string) bool {
	word := before[strings.LastIndexAny(before, strings.ReplaceAll(wordEnds, ":", ""))+1:]
	if word == "" || strings.HasSuffix(word, ":-") {
		return !strings.HasSuffix(before, "}")
	}
	isList := strings.ContainsAny(word[:1], "/$~.:") || strings.HasSuffix(strings.TrimSuffix(before, word), "=")
	return isList && strings.HasSuffix(word, ":")
}

// leadsToCode judges what follows the project's own path.
func leadsToCode(after string, isCode func(string) bool) bool {
	end := strings.IndexAny(after+" ", wordEnds+expansions)
	rest := after[:end]
	expands := end < len(after) && strings.Contains(expansions, after[end:end+1])
	switch {
	case rest == "":
		return !expands
	case rest[0] != '/':
		return false // the name of another directory begins like the project's
	case expands:
		rest = rest[:strings.LastIndexByte(rest, '/')]
	}
	return isCode(filepath.Clean("./" + rest))
}

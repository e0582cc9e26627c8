package shell

import (
	"strings"
	"unicode"
)

// keyword passes over a reserved word, if one starts here and counts as one.
func (s *scanner) keyword(top nestKind) bool {
	if s.naming || top == inArray || top < inCasePattern && s.words > 0 {
		return false
	}
	word, width := s.visibleWord()
	if top >= inCasePattern && word != nestEnds[top] {
		return false
	}
	switch word {
	case "": // a keyword may yet follow
		s.take(width)
	case "if":
		s.push(inIf, width, true)
	case "while", "until":
		s.push(inLoop, width, true)
	case "for", "select":
		s.push(inLoop, width, true)
		s.words = 1
	case "case":
		s.push(inCasePattern, width, true)
	case "{":
		s.push(inGroup, width, true)
	case "[[":
		s.push(inTest, width, true)
	case "then":
		s.beginBody(inIf, width)
	case "do":
		s.beginBody(inLoop, width)
	case "elif":
		if top == inIf {
			s.stack[len(s.stack)-1].inBody = false
		}
		s.wantsMore = false
		s.take(width)
	case "else", "!", "time", "coproc", "function":
		s.naming = word == "function"
		s.wantsMore = false
		s.take(width)
	case "fi", "done", "esac", "}", "]]":
		s.closeBlock(word, width)
	default:
		return false
	}
	return true
}

// visibleWord returns the word that starts here as its writer sees it, and where it ends.
// Bash knows no keyword beside a no-break space. But the block must be set aside
// as a whole all the same, or its body would run as tasks.
func (s *scanner) visibleWord() (word string, width int) {
	rest := s.text[s.at:]
	whole := rest[:strings.IndexAny(rest, wordBreaks)]
	word = strings.TrimLeftFunc(whole, IsInvisible)
	lead := len(whole) - len(word)
	if end := strings.IndexFunc(word, IsInvisible); end >= 0 {
		word = word[:end]
	}
	return word, lead + len(word)
}

// IsInvisible reports whether a character looks like a space, or like nothing.
func IsInvisible(r rune) bool {
	return unicode.IsSpace(r) || r == '\u200b' || r == '\u2060' || r == '\ufeff'
}

// beginBody passes over do or then. One that ends its line and belongs to no
// block follows a broken head, as in `if[ -f x ]; then`, and so opens the block itself.
func (s *scanner) beginBody(kind nestKind, width int) {
	s.wantsMore = false
	s.take(width)
	if s.top() != kind || s.stack[len(s.stack)-1].inBody {
		if rest := strings.TrimLeft(s.text[s.at:], " \t"); rest[0] != '\n' && rest[0] != '#' {
			return
		}
		s.push(kind, 0, true)
	}
	s.stack[len(s.stack)-1].inBody = true
}

// closeBlock also gives up inner blocks that lack their end, so that such a mistake costs only the outer block.
func (s *scanner) closeBlock(word string, width int) {
	for i := len(s.stack) - 1; i >= max(0, len(s.stack)-MaxNesting) && s.stack[i].kind != inSubstitution; i-- {
		if nestEnds[s.stack[i].kind] == word {
			s.stack = s.stack[:i+1]
			s.pop(0)
			break
		}
	}
	s.take(width)
}

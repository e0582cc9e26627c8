package pitfall

import (
	"regexp"
	"strings"

	"gpuqueue/internal/shell"
)

var (
	// notAName matches a first word that is no program's name: it is not ASCII,
	// ends in a colon, numbers a step, or starts with a rule, a bullet or a bracket.
	notAName = regexp.MustCompile(`^(?:[^/=$"'\\(` + "`" + `]*[^\x00-\x7f][^/=$]*|[^=$"'\\]+:|\d+[.)]?|\d+(?:\.\d+)+\.?|\d+\.\pL{4,}|[=*_~+]{2,}.*|[*+]|//.*|\[\pL[^\]]*\]?)$`)
	// sentence matches plain words of which the first has a capital.
	sentence = regexp.MustCompile(`^\p{Lu}[\pL\pN-]*(?:,? +[\pL\pN][\pL\pN-]*)*[.:!?]?$`)
	// labelled matches a few plain words with a colon at the end, or after a number.
	labelled = regexp.MustCompile(`^\pL+(?: +[\pL\pN][\pL\pN-]*)* ?[:：]$|^\p{Lu}\pL+ +\d+ ?[.:：](?: |$)`)
)

// Heading returns a warning if a task's command looks like a heading or a note, in whichever language, or "".
// It does not ask whether the command exists, since set-up may bring any program along.
func Heading(command string, known *shell.Scope) string {
	command = strings.ReplaceAll(command, "\t", " ")
	first, _, _ := strings.Cut(command, " ")
	if isLowerName(first) && !strings.HasSuffix(command, ":") && !strings.HasSuffix(command, "：") || strings.Contains(command, "\n") {
		return "" // as nearly all commands are
	}
	if first == "echo" || known.Function(first) != nil {
		return ""
	}
	if notAName.MatchString(first) || sentence.MatchString(command) || labelled.MatchString(command) {
		return "the line looks like a heading or a note, and would run as a command; start it with #, or add #gq task if it is one"
	}
	return ""
}

func isLowerName(word string) bool {
	return word != "" && !strings.ContainsFunc(word, func(r rune) bool { return r < 'a' || r > 'z' })
}

var (
	multirunFlag = regexp.MustCompile(`\s(?:--multirun|hydra\.mode=MULTIRUN|-m\s+(?:\\\s+)?(?:--?\w|["']?[+~]*[\w./@]+=)|-m$)`)
	sweptValue   = regexp.MustCompile(`\s["']?[+~]*\w[\w./@]*=["']?(?:[^\s,\[{]+,\S|range\(|choice\(|glob\(|interval\()`)
)

// Multirun returns a warning if a command hands a sweep to Hydra, or "".
func Multirun(command string) string {
	if !strings.Contains(command, "-m") && !strings.Contains(command, "MULTIRUN") {
		return ""
	}
	flag := strings.TrimSpace(multirunFlag.FindString(command))
	if flag == "" || strings.HasPrefix(flag, "-m") && !sweptValue.MatchString(command) {
		return "" // -m is many programs' flag
	}
	return "Hydra's --multirun is one task, so its runs share that task's GPUs; for one task per run, use a loop with #gq each, or a YAML matrix"
}

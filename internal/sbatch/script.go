package sbatch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/text"
)

// maxScript is Slurm's default limit.
const maxScript = 4 << 20

// loadScript returns what readScript does, and a function that reports whether
// the script is worth reading again. Neither waits for a mount that hangs.
func loadScript(path string) (script string, changed func() bool, err error) {
	stat := func() (os.FileInfo, error) { return os.Stat(path) }
	before, err := aside.Do(path, stat) // nil for a script that is yet to be created
	if !errors.Is(err, aside.ErrSilent) {
		script, err = aside.Do(path, func() (string, error) { return readScript(path) })
	}
	if passed := aside.Passed(err); passed != nil {
		return "", passed, fmt.Errorf("%w; the batch script is read when it does", err)
	}

	changeTime := func(info os.FileInfo) syscall.Timespec { return info.Sys().(*syscall.Stat_t).Ctim }
	changed = func() bool {
		now, err := aside.Do(path, stat)
		if err != nil || now.Size() == 0 {
			return false
		}
		return before == nil || changeTime(now) != changeTime(before) || now.Size() != before.Size()
	}
	return script, changed, err
}

// readScript returns the text of a batch script, or why Slurm would refuse it.
func readScript(path string) (string, error) {
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		return "", fmt.Errorf("the batch script %s does not exist; create it, or correct the path", path)
	}
	if err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("the batch script %s is not a plain file; name the script itself", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxScript+1))
	script := string(data)
	switch {
	case err != nil:
		return "", err
	case len(script) > maxScript || strings.Contains(script, "\x00"):
		return "", fmt.Errorf("%s is not a script, or is over %s; run a program with --wrap", path, text.Size(maxScript))
	case strings.Contains(script, "\r\n") || strings.HasPrefix(script, "\ufeff"):
		return "", fmt.Errorf("%s has DOS line breaks or a byte order mark, which Slurm refuses too; convert it with dos2unix", path)
	}
	return script, nil
}

// interpreterOf reads a script's #! line. As for the kernel, all that follows the interpreter is one argument.
func interpreterOf(script string) []string {
	first, _, _ := strings.Cut(script, "\n")
	rest, ok := strings.CutPrefix(first, "#!")
	rest = strings.TrimSpace(rest)
	if !ok || rest == "" {
		return []string{"bash"}
	}
	if i := strings.IndexAny(rest, " \t"); i >= 0 {
		return []string{rest[:i], strings.TrimSpace(rest[i:])}
	}
	return []string{rest}
}

var deviceAssignment = regexp.MustCompile(`(?m)^[^#\n]*?CUDA_VISIBLE_DEVICES(?:=|["']\] *= *)["']?([^=\s])`)

// escapesItsGPUs reports whether a script sets CUDA_VISIBLE_DEVICES in a way that the job cannot turn into its own GPUs.
func escapesItsGPUs(script string, isShell bool) bool {
	for line := range strings.Lines(script) {
		m := deviceAssignment.FindStringSubmatch(line)
		if m == nil || strings.HasPrefix(strings.TrimSpace(line), "echo ") {
			continue
		}
		literal := m[1] >= "0" && m[1] <= "9"
		if !literal || !isShell || strings.Contains(m[0], "]") {
			return true
		}
	}
	return false
}

// readDirectives reads the #SBATCH lines before a script's first command, and reports whether more follow it.
func readDirectives(script string) (flags []flag, late bool, err error) {
	number, inBody := 0, false
	for line := range strings.Lines(script) {
		number++
		rest, isDirective := strings.CutPrefix(line, "#SBATCH")
		if trimmed := strings.TrimSpace(line); !isDirective {
			inBody = inBody || trimmed != "" && trimmed[0] != '#'
			continue
		} else if inBody {
			return flags, true, nil
		}
		words, err := directiveWords(rest)
		more, n, err2 := parseFlags(words)
		err = errors.Join(err, err2)
		if err == nil && n < len(words) {
			err = fmt.Errorf("%s is not an option; quote a value that has spaces", showUnknown(words[n]))
			if words[n] == "hetjob" || words[n] == "packjob" {
				err = errHeterogeneous
			}
		}
		if err != nil {
			return nil, false, fmt.Errorf("%d: %w", number, err)
		}
		flags = append(flags, more...)
	}
	return flags, false, nil
}

var errHeterogeneous = errors.New("gpuqueue cannot run a heterogeneous job; submit it by hand")

// directiveWords splits as sbatch does: quotes and backslashes group, # starts a comment, nothing expands.
func directiveWords(line string) (words []string, err error) {
	var word []byte
	var quote byte
	line = strings.TrimSpace(line) + " "
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && i+2 < len(line):
			i++
			word = append(word, line[i])
		case c == quote:
			quote = 0
		case quote != 0:
			word = append(word, c)
		case c == '"' || c == '\'':
			quote = c
			word = append([]byte{}, word...) // not nil: "" is a word
		case c == ' ' || c == '\t' || c == '#':
			if word != nil {
				words = append(words, string(word))
				word = nil
			}
			if c == '#' {
				return words, nil
			}
		default:
			word = append(word, c)
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("a %c is not closed", quote)
	}
	return words, nil
}

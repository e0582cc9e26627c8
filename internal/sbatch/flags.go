package sbatch

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// A flag is one option of sbatch, under its long name.
type flag struct {
	name, value string
	valued      bool
	from, to    int // the words that it was read from
}

func (f flag) String() string {
	if f.valued {
		return "--" + f.name + "=" + f.value
	}
	return "--" + f.name
}

// sbatch's options. A value of a bare one, where it can have one, follows "=".
var (
	valuedNames = strings.Fields(`account acctg-freq array batch bb bbf begin chdir cluster-constraint clusters comment
		constraint container container-id core-spec cores-per-socket cpu-freq cpus-per-gpu cpus-per-task deadline
		delay-boot dependency distribution error exclude export export-file extra extra-node-info gid gpu-bind gpu-freq
		gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint input job-name kill-on-invalid-dep licenses
		mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus network nodefile nodelist nodes ntasks
		ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output partition power prefer priority
		profile qos reservation segment signal sockets-per-node switches thread-spec threads-per-core time time-min tmp
		tres-bind tres-per-task uid wait-all-nodes wckey wrap`)
	bareNames = strings.Fields(`contiguous exclusive get-user-env help hold ignore-pbs nice no-kill no-requeue overcommit
		oversubscribe parsable propagate quiet reboot requeue spread-job test-only usage use-min-nodes verbose version wait`)
	allNames   = slices.Concat(valuedNames, bareNames)
	aliases    = map[string]string{"workdir": "chdir", "tasks-per-node": "ntasks-per-node", "tasks": "ntasks", "cluster": "clusters"}
	shortNames = map[byte]string{
		'a': "array", 'A': "account", 'b': "begin", 'B': "extra-node-info", 'c': "cpus-per-task", 'C': "constraint",
		'd': "dependency", 'D': "chdir", 'e': "error", 'F': "nodefile", 'G': "gpus", 'h': "help", 'H': "hold", 'i': "input",
		'J': "job-name", 'k': "no-kill", 'L': "licenses", 'm': "distribution", 'M': "clusters", 'n': "ntasks", 'N': "nodes",
		'o': "output", 'O': "overcommit", 'p': "partition", 'q': "qos", 'Q': "quiet", 's': "oversubscribe", 'S': "core-spec",
		't': "time", 'v': "verbose", 'V': "version", 'w': "nodelist", 'W': "wait", 'x': "exclude",
	}
)

// parseFlags reads options as getopt_long does, and returns how many words they took.
func parseFlags(words []string) (flags []flag, n int, err error) {
	for n < len(words) && isFlag(words[n]) {
		if words[n] == "--" {
			return flags, n + 1, nil
		}
		more, err := flagsAt(words, n)
		if err != nil {
			return nil, 0, err
		}
		flags = append(flags, more...)
		n = flags[len(flags)-1].to + 1
	}
	return flags, n, nil
}

// scanFlags is parseFlags for words that a real sbatch will judge. It passes over
// what it cannot read, such as the options of a site's plug-ins and their values.
func scanFlags(words []string) (flags []flag) {
	for n := 0; n < len(words); n++ {
		if !isFlag(words[n]) {
			continue
		}
		if more, err := flagsAt(words, n); err == nil {
			flags = append(flags, more...)
			n = flags[len(flags)-1].to
		}
	}
	return flags
}

// FindFlag returns the first option in args that has one of the long names, as --NAME, or "".
func FindFlag(args []string, names ...string) string {
	for _, f := range scanFlags(args) {
		if slices.Contains(names, f.name) {
			return "--" + f.name
		}
	}
	return ""
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }

// flagsAt reads the options in words[n], of which -vG3 has two. The last may take the next word as its value.
func flagsAt(words []string, n int) (flags []flag, err error) {
	word := words[n]
	if long, ok := strings.CutPrefix(word, "--"); ok {
		typed, value, valued := strings.Cut(long, "=")
		name, err := longName(typed)
		if err != nil {
			return nil, err
		}
		flags = append(flags, flag{name: name, value: value, valued: valued, from: n, to: n})
	} else {
		for i := 1; i < len(word); i++ {
			name := shortNames[word[i]]
			if name == "" {
				return nil, fmt.Errorf("sbatch has no option %s", showUnknown(word))
			}
			if rest := word[i+1:]; rest != "" && slices.Contains(valuedNames, name) {
				flags = append(flags, flag{name: name, value: rest, valued: true, from: n, to: n})
				break
			}
			flags = append(flags, flag{name: name, from: n, to: n})
		}
	}

	last := &flags[len(flags)-1]
	if last.valued || !slices.Contains(valuedNames, last.name) {
		return flags, nil
	}
	if n+1 == len(words) {
		return nil, fmt.Errorf("%s has no value; give one", word)
	}
	last.value = words[n+1]
	last.valued = true
	last.to = n + 1
	return flags, nil
}

// longName undoes an abbreviation. It lets unknown names pass, since a site's plug-ins add their own.
func longName(name string) (string, error) {
	if alias := aliases[name]; alias != "" {
		return alias, nil
	}
	if !shell.IsKnown(name) {
		return "", notKnownYet("--" + name)
	}
	var matches []string
	for _, known := range allNames {
		if known == name {
			return name, nil
		} else if strings.HasPrefix(known, name) {
			matches = append(matches, known)
		}
	}
	if len(matches) > 1 {
		return "", fmt.Errorf("--%s may mean --%s; write it out", name, text.Clip(strings.Join(matches, " or --"), 100))
	}
	return append(matches, name)[0], nil
}

func showUnknown(s string) string {
	return strconv.Quote(text.Clip(strings.ReplaceAll(strings.ReplaceAll(s, shell.Unknown+shell.Unknown, shell.Unknown), shell.Unknown, "…"), 60))
}

func notKnownYet(what string) error {
	return fmt.Errorf("%s is not known until the task runs, but is needed to queue it; write it out, or assign it literally in a set-up line", showUnknown(what))
}

var timePattern = regexp.MustCompile(`^(?:(\d{1,4})-)?(\d{1,6})(?::(\d{1,6}))?(?::(\d{1,6}))?$`)

// parseTime reads M, M:S, H:M:S, D-H, D-H:M or D-H:M:S; 0 is no limit.
func parseTime(s string) (time.Duration, error) {
	if s == "-1" || strings.EqualFold(s, "infinite") || strings.EqualFold(s, "unlimited") {
		return 0, nil
	}
	m := timePattern.FindStringSubmatch(s)
	if m == nil {
		return 0, fmt.Errorf("--time=%s is not a time; write minutes, H:MM:SS or DAYS-HOURS", showUnknown(s))
	}
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	if m[1] == "" && m[4] == "" {
		units = []time.Duration{0, time.Minute, time.Second, 0}
	}
	var total time.Duration
	for i, unit := range units {
		n, _ := strconv.Atoi(m[i+1]) // an absent part is 0
		total += time.Duration(n) * unit
	}
	return total, nil
}

var rangePattern = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?$`)

// parseArray reads "1,3,10-20:2%4" as its indices, ascending, and its limit.
func parseArray(s string) (indices []int, limit int, err error) {
	bad := fmt.Errorf("--array=%s is not a list of indices; write 1-12, 0,4,8 or 1-12:2%%4", showUnknown(s))
	list, most, limited := strings.Cut(s, "%")
	if limited {
		limit, err = strconv.Atoi(most)
		if err != nil || limit < 0 {
			return nil, 0, bad
		}
	}
	for item := range strings.SplitSeq(strings.Trim(list, "[]"), ",") {
		m := rangePattern.FindStringSubmatch(item)
		if m == nil {
			return nil, 0, bad
		}
		first, _ := strconv.Atoi(m[1])
		last, _ := strconv.Atoi(m[2])
		step, _ := strconv.Atoi(m[3])
		step = max(step, 1)
		if m[2] == "" {
			last = first
		}
		if last < first {
			return nil, 0, bad
		}
		if len(indices)+(last-first)/step >= shell.MaxValues {
			return nil, 0, fmt.Errorf("--array=%s has more than %d elements; split it", showUnknown(s), shell.MaxValues)
		}
		for i := first; i <= last; i += step {
			indices = append(indices, i)
		}
	}
	slices.Sort(indices)
	return slices.Compact(indices), limit, nil
}

// onlyFlags is parseFlags for words that must all be options.
func onlyFlags(words []string) ([]flag, error) {
	flags, n, err := parseFlags(words)
	if err == nil && n < len(words) {
		err = fmt.Errorf("%s is not an option of sbatch", showUnknown(words[n]))
	}
	return flags, err
}

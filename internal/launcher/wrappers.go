package launcher

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
)

var (
	// Wrappers run the command that follows their own arguments, on this machine.
	Wrappers = shell.WordSet(`nohup env time timeout setsid nice ionice stdbuf unbuffer exec command eval sudo taskset numactl
		xargs conda mamba micromamba uv poetry pipenv pixi pdm srun nsys flock
		uvx chrt strace xvfb-run vglrun proxychains proxychains4`)
	// Shells take a script after -c, or on their input.
	Shells = shell.WordSet("bash sh dash zsh")
	// Remote programs run their arguments where the task's variables do not reach.
	Remote = shell.WordSet("ssh kubectl tmux screen tsp")

	// packageTools are wrappers only with `run`.
	packageTools = shell.WordSet("conda mamba micromamba uv poetry pipenv pixi pdm")
	// namingFlags take the name of an environment, a package or the like, which may be that of a launcher.
	namingFlags = shell.WordSet("-n --name -p --prefix -e --environment --with --from --python --extra --group --project --directory -C --chdir -J --job-name")
	// onlySwitches are the wrappers whose -n or -p is no such flag.
	onlySwitches = shell.WordSet("sudo time unbuffer command")
)

// Unwrap returns the index of the program that matters, past nohup, conda run and the like.
// It is 0 if the wrappers lead to no launcher, shell, Python or remote program.
func Unwrap(words []string) int {
	first := path.Base(words[0])
	if !Wrappers[first] || packageTools[first] && (len(words) < 2 || words[1] != "run") {
		return 0
	}
	for at := 1; at < len(words); at++ {
		word := words[at]
		name := path.Base(word)
		switch {
		case strings.Contains(word, "="):
		case namingFlags[words[at-1]] && !onlySwitches[path.Base(words[at-2])]:
		case strings.HasSuffix(name, ".py") || strings.HasSuffix(name, ".sh"):
			return 0
		case Knows(name) || Shells[name] || Remote[name] || strings.HasPrefix(name, "python"):
			return at
		case strings.HasPrefix(word, "./") && !mayTakeValue(words[at-1]):
			return 0
		}
	}
	return 0
}

func mayTakeValue(word string) bool { return strings.HasPrefix(word, "-") && word != "--" }

// locate finds a launcher in a command. It returns its row, the index of its
// name and that of the last word before its flags. The row is nil if there is none.
func locate(words []string) (row *launcher, program, head int) {
	if len(words) > 1 && words[0] == shell.Unknown && Knows(path.Base(words[1])) {
		program = 1 // as in $SUDO docker
	} else {
		program = Unwrap(words)
	}
	name := path.Base(words[program])
	if !shell.IsKnown(name) || strings.HasPrefix(name, "python") {
		program = moduleAt(words, program)
		if program < 0 {
			return nil, 0, 0
		}
		name = words[program]
	} else if strings.Contains(name, ".") && !followsModuleFlag(words, program) {
		return nil, 0, 0 // a script such as sglang.sh is no module
	}

	row = rowOf(name)
	if row == nil || row.verbs == "" {
		return row, program, program
	}
	for head = program + 1; head < len(words); head++ {
		if slices.Contains(strings.Fields(row.verbs), words[head]) {
			return row, program, head
		}
		isOption := strings.HasPrefix(words[head], "-") || strings.HasPrefix(words[head-1], "-")
		if row.box == NoBox || !isOption && words[head] != "container" {
			break
		}
	}
	return nil, 0, 0
}

// followsModuleFlag reports whether a wrapper runs the word as a module, as uv run -m does.
func followsModuleFlag(words []string, at int) bool {
	return at > 0 && (words[at-1] == "-m" || words[at-1] == "--module")
}

// rowOfImage returns the row of an image that is a launcher itself, as vLLM's is, or nil.
func rowOfImage(image string) *launcher {
	name, _, _ := strings.Cut(path.Base(image), ":")
	if row := byProgram[name]; row != nil && row.anywhere {
		return row
	}
	return nil
}

// moduleAt returns the index of the module that Python is to run, or -1.
func moduleAt(words []string, python int) int {
	for at := python + 1; at+1 < len(words) && strings.HasPrefix(words[at], "-"); at++ {
		switch flag := words[at]; {
		case flag == "-W" || flag == "-X":
			at++
		case strings.TrimLeft(flag, "-uBOEIsS") == "m":
			return at + 1
		}
	}
	return -1
}

// BoxOf returns the kind of container that a command starts. Its first word is the program.
func BoxOf(words []string) Box {
	row, _, _ := locate(words)
	switch {
	case row == nil:
		return NoBox
	case row.box == OnlyOwn && slices.Contains(words, "--privileged"):
		return AllGPUs
	}
	return row.box
}

// TypedWords returns words as far as their text tells. One with an expansion is Unknown, but for a program's name after it.
func TypedWords(args []*syntax.Word) []string {
	words := make([]string, len(args))
	for i, w := range args {
		prefix, whole := shell.WordPrefix(w)
		switch {
		case whole:
			words[i] = prefix
		case shell.ProgramName(w) != "":
			words[i] = prefix + shell.Unknown + "/" + shell.ProgramName(w)
		default:
			words[i] = prefix + shell.Unknown
		}
	}
	return words
}

// MayLaunch reports whether a command could call a launcher, whatever its variables hold. It takes TypedWords, and their Unwrap.
func MayLaunch(words []string, program int) bool {
	isOpen := func(word string) bool { return word == shell.Unknown }
	switch {
	case slices.ContainsFunc(words, func(word string) bool { return Knows(path.Base(word)) }):
		return true
	case Wrappers[path.Base(words[0])] && program == 0:
		return slices.ContainsFunc(words, isOpen)
	}
	module := slices.Index(words, "-m")
	return slices.ContainsFunc(words[:program+1], isOpen) || module >= 0 && module+1 < len(words) && isOpen(words[module+1])
}

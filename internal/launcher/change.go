package launcher

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"gpuqueue/internal/shell"
)

// A Place is what a task has been given. Mask and Port are bash, without quotes.
type Place struct {
	GPUs       []int  // as nvidia-smi counts them
	Mask       string // the same GPUs as CUDA_VISIBLE_DEVICES names them
	Port       string
	Label      string // NAME=value, by which the task's containers are found
	NoMask     bool
	Cluster    bool // Slurm picks the GPUs
	IsRank     bool // the task is one rank of several
	SharesPort bool // other calls of the task run beside this one
}

// A Change is what must become of a call's flags. Words are bash that holds no single quote.
type Change struct {
	dropped []string // patterns for flag=value
	added   []string
	instead []string // added only if a flag is dropped

	// Engine is the bash with which to find and stop the call's container, or "".
	Engine string
	// Exports are variables, NAME=value, that the task's script must export.
	Exports []string
}

func (ch *Change) drop(pattern string) { ch.dropped = append(ch.dropped, pattern) }
func (ch *Change) add(words ...string) { ch.added = append(ch.added, words...) }

// noFlag matches none, since each has a name.
var noFlag = pattern("=")

func (ch *Change) drops() *regexp.Regexp {
	if len(ch.dropped) == 0 {
		return noFlag
	}
	return pattern(strings.Join(ch.dropped, "|"))
}

// Change works out what keeps the call on the task's GPUs and port.
func (c *Call) Change(p Place) Change {
	var ch Change
	if c.picksElsewhere() || c.Within == OnlyOwn && p.NoMask {
		return ch
	}
	c.givePort(p, &ch)
	if c.confine != nil {
		c.confine(c, p, &ch)
	}
	return ch
}

// givePort leaves a call that may spread over several machines its port, which the others know.
// So it does where the task's one port would not be enough.
func (c *Call) givePort(p Place, ch *Change) {
	if c.port == "" || c.machines() > 1 {
		return
	}
	given := c.has(c.port)
	own := c.port + "=" + p.Port
	if c.maySpread(p) || p.SharesPort && (given || c.has(c.endpoint)) {
		if !given && !c.portEnv {
			ch.add(own) // it comes first, so a hidden flag wins
		}
		return
	}

	ch.drop(c.port + "=.*")
	switch {
	case c.meetsAtEndpoint() && (!p.IsRank || c.has(c.nodes)):
		ch.drop(c.endpoint + "=.*")
		ch.add(c.endpoint + "=localhost:" + p.Port)
	case c.portEnv && c.Within == NoBox:
		ch.instead = []string{own}
	default:
		ch.add(own)
	}
}

// maySpread reports whether the number of machines cannot be told. Hidden flags are
// taken to name only one, unless the task runs on a cluster or is one rank of several.
func (c *Call) maySpread(p Place) bool {
	return c.machines() == 0 || c.hasHiddenFlags() && !c.has(c.nodes) && (p.Cluster || p.IsRank)
}

// meetsAtEndpoint reports whether the call listens on its endpoint. With c10d it has one even
// if it names none. Other backends have a server of their own, and --standalone picks a free port.
func (c *Call) meetsAtEndpoint() bool {
	if c.endpoint == "" || c.has("--standalone") {
		return false
	}
	_, backend := c.setting("--rdzv_backend")
	return backend == "c10d" || c.has(c.endpoint) && (backend == "" || backend == "static")
}

// confineAccelerate overrules a config file's gpu_ids too: with "all", accelerate leaves the mask as it is.
func confineAccelerate(c *Call, p Place, ch *Change) {
	ch.drop(c.escapes)
	if p.showsAll() {
		ch.add("--gpu_ids=" + p.Mask)
	} else {
		ch.add("--gpu_ids=all")
	}
}

// confineDeepspeed takes the hostfile away, since deepspeed heeds the mask only without one.
func confineDeepspeed(c *Call, p Place, ch *Change) {
	if p.Cluster && c.maySpread(p) {
		return
	}
	ch.drop(c.escapes)
	if _, err := c.files.read(defaultHostfile); err == nil {
		ch.add("--hostfile=/dev/null")
	}
	if p.showsAll() {
		ch.add("--include=localhost:" + p.Mask)
	}
}

// showsAll reports whether the task sees GPUs beside its own, so that a launcher must be told which to use.
func (p Place) showsAll() bool { return p.NoMask && !p.Cluster && len(p.GPUs) > 0 }

// IsTyped reports whether all of the call's flags stand in the text, so that Edits can reach them.
func (c *Call) IsTyped() bool {
	isValue := map[int]bool{}
	for _, f := range c.flags {
		isValue[f.last] = f.last != f.first
	}
	for at := c.head; at <= min(c.end, len(c.args)-1); at++ {
		arg := c.args[at]
		switch {
		case !arg.alone:
			return false
		case at == c.head, isValue[at], at == c.end && arg.isScript():
		case !arg.isTyped():
			return false
		}
	}
	return true
}

// isScript reports whether an argument is surely no flag, whatever its variables hold: "$DIR"/train.py.
func (a argument) isScript() bool {
	return strings.HasSuffix(shell.ProgramName(a.word), ".py")
}

// Edits makes the change in the text, as far as the flags stand there.
func (c *Call) Edits(ch Change) (edits []shell.Edit) {
	if ch.IsNone() || !c.args[c.head].alone {
		return nil
	}
	drops := ch.drops()
	added := ch.added
	for _, f := range c.flags {
		first, last := c.args[f.first], c.args[f.last]
		if !drops.MatchString(f.String()) {
			continue
		}
		added = slices.Concat(ch.instead, ch.added)
		if first.isTyped() && last.alone {
			edits = append(edits, shell.Replace(shell.Offset(first.word.Pos()), shell.Offset(last.word.End()), ""))
		}
	}
	if len(added) > 0 {
		edits = append(edits, shell.InsertAt(shell.Offset(c.args[c.head].word.End()), " "+strings.Join(added, " ")))
	}
	return edits
}

// IsNone reports whether the flags stay as they are.
func (ch *Change) IsNone() bool { return len(ch.dropped)+len(ch.added) == 0 }

// OutOfReach reports whether a flag that would escape the mask may be beyond Edits.
func (c *Call) OutOfReach() bool {
	if c.escapes == "" || c.IsTyped() {
		return false
	}
	escapes := pattern(c.escapes)
	return c.hasHiddenFlags() || !c.args[c.head].alone || slices.ContainsFunc(c.flags, func(f flag) bool {
		return escapes.MatchString(f.String()) && !c.args[f.first].isTyped()
	})
}

// Function defines a bash function that runs its arguments, the whole command, with the change made. It needs MendHelper.
func (c *Call) Function(name string, ch Change) string {
	switches := cmp.Or(c.switches, noFlag)
	// These words lead to the flags. The launcher's name may come earlier too, as that of an environment.
	var way []string
	for at, arg := range c.args[:c.head+1] {
		if base := path.Base(arg.value); base == c.Name() || at == c.head {
			way = append(way, base)
		}
	}
	return fmt.Sprintf(`%[1]s() {
  __gq_way=(%[2]s) __gq_added=(%[3]s) __gq_instead=(%[4]s)
  __gq_mend %[5]s "$@"
  "${__gq_words[@]}"
}
export -f %[1]s
`, name, shell.Quote(way...), strings.Join(ch.added, " "), strings.Join(ch.instead, " "),
		shell.Quote(switches.String(), c.noValue().String(), ch.drops().String()))
}

// MendHelper is readFlags and Edits in bash. It leaves the changed command in __gq_words.
// A command in which the launcher is not found stays as it is.
const MendHelper = `__gq_mend() {
  local switches=$1 no_value=$2 drops=$3 step flag size kept=()
  shift 3
  __gq_words=()
  for step in "${__gq_way[@]}"; do
    while (($#)) && [[ ${1##*/} != "$step" ]]; do __gq_words+=("$1"); shift; done
    (($#)) || return 0
    __gq_words+=("$1"); shift
  done
  while [[ ${1-} == -* && $1 != -- ]]; do
    size=1
    if [[ $1 == *=* ]]; then flag=$1
    elif (($# == 1)) || [[ $1 =~ $switches || $2 =~ $no_value ]]; then flag=$1=
    else flag=$1=$2 size=2
    fi
    if [[ $flag =~ $drops ]]; then
      __gq_words+=(${__gq_instead[@]+"${__gq_instead[@]}"})
      __gq_instead=()
    else
      kept+=("${@:1:size}")
    fi
    shift "$size"
  done
  __gq_words+=(${__gq_added[@]+"${__gq_added[@]}"} ${kept[@]+"${kept[@]}"} "$@")
}
export -f __gq_mend
`

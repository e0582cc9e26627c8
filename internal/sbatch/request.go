package sbatch

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// A request is the options of one job, each at most once.
type request []flag

func (q request) get(name string) (value string, ok bool) {
	if i := slices.IndexFunc(q, func(f flag) bool { return f.name == name }); i >= 0 {
		return q[i].value, true
	}
	return "", false
}

func (q request) value(name string) string {
	value, _ := q.get(name)
	return value
}

// overrule returns q with flags on top. If they ask for GPUs, in whichever spelling, q's no longer count.
func (q request) overrule(flags ...flag) request {
	if slices.ContainsFunc(flags, func(f flag) bool { return len(f.gpuItems()) > 0 }) {
		q = q.withoutGPUs()
	}
	for _, f := range flags {
		q = append(slices.DeleteFunc(q, func(old flag) bool { return old.name == f.name }), f)
	}
	return q
}

func (q request) withoutGPUs() (rest request) {
	for _, f := range q {
		if len(f.gpuItems()) > 0 {
			others := slices.DeleteFunc(strings.Split(f.value, ","), IsGPU)
			f.value = strings.Join(others, ",")
			if f.value == "" || strings.HasPrefix(f.name, "gpus") {
				continue
			}
		}
		rest = append(rest, f)
	}
	return rest
}

// maxGPUs keeps the product of a count of GPUs and one of nodes from overflowing.
const maxGPUs = 4096

// A shape is the size of a job.
type shape struct {
	nodes, ranks int
	gpus         int    // over all nodes; -1 if no option says
	kind         string // the type of GPU, or ""
}

func (q request) shape() (shape, error) {
	var errs []error
	count := func(name string) int {
		value, ok := q.get(name)
		if !ok {
			return 1
		}
		if name == "nodes" {
			value, _, _ = strings.Cut(value, "-")
		}
		n, err := text.ParseInt(value, 1, 1<<20)
		if err != nil {
			errs = append(errs, fmt.Errorf("--%s: %w", name, err))
		}
		return max(n, 1)
	}
	s := shape{nodes: count("nodes"), ranks: count("ntasks"), gpus: -1}
	perNode := count("ntasks-per-node")
	if _, ok := q.get("ntasks"); !ok {
		s.ranks = s.nodes * perNode
	} else if q.value("ntasks-per-node") != "" {
		s.nodes = max(s.nodes, (s.ranks+perNode-1)/perNode)
	}
	times := map[string]int{
		"gpus": 1, "gres": s.nodes, "gpus-per-node": s.nodes, "gpus-per-task": s.ranks,
		"tres-per-task": s.ranks, "gpus-per-socket": s.nodes * count("sockets-per-node"),
	}
	for _, f := range q {
		total := 0
		for _, item := range f.gpuItems() {
			n, err := text.ParseInt(item.Count, 0, maxGPUs)
			if err != nil {
				errs = append(errs, fmt.Errorf("--%s: %w", f.name, err))
			}
			total += n * times[f.name]
			s.gpus = max(s.gpus, total)
			s.kind = cmp.Or(item.Kind, s.kind)
		}
	}
	if len(errs) > 0 {
		return s, errs[0]
	}
	return s, nil
}

// sharesGPU reports whether the job asks for a part of a GPU.
func (q request) sharesGPU() bool {
	return slices.ContainsFunc(strings.Split(q.value("gres"), ","), IsShare)
}

// withGPUs returns q asking for n GPUs in all, of the type that it named.
func (q request) withGPUs(n int, s shape) request {
	q = q.withoutGPUs()
	want := strings.TrimPrefix(s.kind+":"+strconv.Itoa(n), ":")
	switch {
	case n == 0, q.sharesGPU():
		return q
	case s.nodes > 1 || s.ranks > 1:
		return q.overrule(flag{name: "gpus", value: want, valued: true})
	}
	return q.overrule(flag{name: "gres", value: strings.TrimPrefix(q.value("gres")+",gpu:"+want, ","), valued: true})
}

var (
	// ownNames are the options that gpuqueue carries out itself, under either backend.
	ownNames = strings.Fields("array chdir error export input output wrap")
	// ignoredNames concern sbatch's own output, or what gpuqueue has its own rule for.
	ignoredNames = strings.Fields("parsable quiet verbose wait requeue no-requeue open-mode")
	// localNames are those that mean something on one machine.
	localNames = strings.Fields("job-name time nodes ntasks ntasks-per-node")
)

// splitByEffect returns the options to pass to a cluster's sbatch, and those that have no effect.
func (q request) splitByEffect(cluster bool) (pass, ignored []string, err error) {
	for _, f := range q {
		used := slices.Contains(ownNames, f.name) || slices.Contains(localNames, f.name) || f.name == "gres" || len(f.gpuItems()) > 0
		if (used || cluster) && f.name != "wrap" && !shell.IsKnown(f.value) {
			return nil, nil, notKnownYet(f.String())
		}
		if err := refuseFlag(f.name, cluster); err != nil {
			return nil, nil, err
		}
		switch {
		case slices.Contains(ownNames, f.name), f.name == "no-requeue", f.String() == "--open-mode=append":
		case slices.Contains(ignoredNames, f.name), !cluster && (!used || f.name == "gres" && len(f.gpuItems()) == 0):
			ignored = append(ignored, "--"+f.name)
		case cluster:
			pass = append(pass, f.String())
		}
	}
	return pass, ignored, nil
}

// refuseFlag objects to options whose loss would run a job at the wrong time, or not as it was meant.
func refuseFlag(name string, cluster bool) error {
	switch {
	case name == "help" || name == "usage" || name == "version" || name == "test-only":
		return fmt.Errorf("sbatch --%s runs no job; remove it", name)
	case cluster && name == "clusters":
		return errors.New("gpuqueue cannot follow a job on another cluster; remove --clusters")
	case cluster:
	case name == "dependency":
		return errors.New("--dependency names Slurm jobs, and there are none here; use #gq name= and after=")
	case name == "hold" || name == "begin":
		return fmt.Errorf("--%s cannot be honoured here; remove it, and write #gq hold=yes or #gq begin=WHEN", name)
	case name == "export-file" || strings.HasPrefix(name, "container"):
		return fmt.Errorf("--%s needs a real Slurm; remove it, or use --backend slurm", name)
	case !slices.Contains(allNames, name):
		if hint := text.Suggest(name, allNames); hint != "" {
			return fmt.Errorf("sbatch has no option --%s%s", text.Clip(name, 40), hint)
		}
	}
	return nil
}

var (
	rankLauncher = regexp.MustCompile(`(?m)^[^#\n]*?\b(srun|mpirun|mpiexec)((?:[ \t]+-\S+(?:[ \t]+\d+)?)*)[ \t](.*)`)
	rankOption   = regexp.MustCompile(`\s(?:-n|--ntasks|--ntasks-per-node|-N|--nodes)[= \t]*(\d+)`)
	stepGPUs     = regexp.MustCompile(`\s(?:-G|--gpus|--gres[= ]\S*gpu)`)
	oneRank      = regexp.MustCompile(`\s(?:-np?|--ntasks)[= \t]*1\b`)
)

// fitsOneMachine objects to several nodes or ranks. --ntasks alone starts none:
// without a launcher the script runs once, and the option only sizes the job.
func (s shape) fitsOneMachine(script string) error {
	const next = "; ask for one (torchrun can use several GPUs), or use --backend slurm"
	if s.nodes > 1 {
		return fmt.Errorf("the job asks for %d nodes, and this is one machine%s", s.nodes, next)
	}
	for _, m := range rankLauncher.FindAllStringSubmatch(strings.ReplaceAll(script, "\\\n", " "), -1) {
		ranks := s.ranks
		// Steps in the background would each get all of the job's GPUs, unless they ask for a part.
		inBackground := strings.HasSuffix(strings.TrimSpace(m[3]), "&")
		if oneRank.MatchString(m[2]) && (!inBackground || m[1] == "srun" && stepGPUs.MatchString(m[0])) {
			ranks = 1
		}
		for _, option := range rankOption.FindAllStringSubmatch(m[2], -1) {
			if n, _ := strconv.Atoi(option[1]); m[1] == "srun" {
				ranks = max(ranks, n)
			}
		}
		if ranks > 1 {
			return fmt.Errorf("%s would start %d ranks, which needs a real Slurm%s", m[1], ranks, next)
		}
	}
	return nil
}

// GPUsOf returns how many GPUs some options ask for over all nodes, or -1 if none says.
func GPUsOf(options []string) (int, error) {
	flags, err := onlyFlags(options)
	if err != nil {
		return -1, err
	}
	shape, err := request{}.overrule(flags...).shape()
	return shape.gpus, err
}

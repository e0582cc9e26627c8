package sbatch

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A GPUs is one item of a list of resources that asks for GPUs.
type GPUs struct {
	Kind  string // such as a100, or ""
	Count string // as typed
}

var gresGPU = regexp.MustCompile(`^(?:gres[:/])?gpu(?:[:=](.*))?$`)

// ParseGres reads a resource in the spelling of any version of Slurm: "gpu", "gpu:2",
// "gpu:K20", "gres:gpu:K20:2" or "gres/gpu:a100=2". It reports false for one that is no GPU.
func ParseGres(item string) (GPUs, bool) {
	m := gresGPU.FindStringSubmatch(item)
	if m == nil {
		return GPUs{}, false
	}
	g := splitKind(strings.Replace(m[1], "=", ":", 1))
	if _, err := strconv.Atoi(g.Count); err != nil && g.Kind == "" {
		return GPUs{Kind: g.Count, Count: "1"}, true
	}
	return g, true
}

// IsGPU reports whether a resource is a GPU.
func IsGPU(item string) bool { return gresGPU.MatchString(item) }

var gresShare = regexp.MustCompile(`^(?:gres[:/])?(?:shard|mps)(?:[:=]|$)`)

// IsShare reports whether a resource is a part of a GPU. Slurm refuses one beside whole GPUs.
func IsShare(item string) bool { return gresShare.MatchString(item) }

// splitKind reads "2" or "K20:2".
func splitKind(s string) GPUs {
	if kind, count, typed := strings.Cut(s, ":"); typed {
		return GPUs{kind, count}
	}
	return GPUs{Count: s}
}

// CountGPUs counts those in a list that squeue prints. "gres/gpu=2,gres/gpu:a100=2" names the same two twice.
func CountGPUs(list string) int {
	plain, typed := 0, 0
	for item := range strings.SplitSeq(list, ",") {
		g, ok := ParseGres(item)
		if !ok {
			continue
		}
		n, err := strconv.Atoi(g.Count)
		if err != nil {
			n = 1
		}
		if g.Kind == "" {
			plain += n
		} else {
			typed += n
		}
	}
	return max(plain, typed)
}

// GPUCountFlags are the options, apart from lists of resources, that give a number of GPUs.
var GPUCountFlags = []string{"gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"}

// gpuItems returns the GPUs that a flag asks for.
func (f flag) gpuItems() (items []GPUs) {
	for item := range strings.SplitSeq(f.value, ",") {
		if slices.Contains(GPUCountFlags, f.name) {
			items = append(items, splitKind(item))
		} else if g, ok := ParseGres(item); ok && (f.name == "gres" || f.name == "tres-per-task") {
			items = append(items, g)
		}
	}
	return items
}

// CutGres returns args without --gres, and the resources that the last one lists.
func CutGres(args []string) (rest, gres []string) {
	done := 0
	for _, f := range scanFlags(args) {
		if f.name == "gres" {
			gres = strings.Split(f.value, ",")
			rest = append(rest, args[done:f.from]...)
			done = f.to + 1
		}
	}
	return append(rest, args[done:]...), gres
}

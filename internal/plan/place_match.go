package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

// A pool is the GPUs that suit some tasks, whatever is on them now.
type pool struct {
	gpus       []int    // in the preferred order
	attainable int      // those that no outside work blocks
	refused    []demand // what it could not meet
	fronted    bool     // its first waiting task has had its chance of a reservation
}

// pools finds a task's pool without a look at each GPU.
type pools struct {
	sizes  []int64          // the cards' distinct sizes, ascending
	plain  []*pool          // by class, for tasks that name no device
	pinned map[string]*pool // by class and devices
	key    []byte
}

func newPools(gpus []gpustate.GPU) pools {
	var sizes []int64
	for i := range gpus {
		sizes = append(sizes, nominal(&gpus[i]))
	}
	slices.Sort(sizes)
	sizes = slices.Compact(sizes)
	return pools{sizes: sizes, plain: make([]*pool, 2*len(sizes)+2), pinned: map[string]*pool{}}
}

func (p *planner) poolFor(c *Candidate) *pool {
	// A class is how many sizes are too small, and whether slices are.
	ps, class := &p.pools, 0
	for _, size := range ps.sizes {
		if size < c.VRAM {
			class += 2
		}
	}
	if c.Need > 1 {
		class++
	}
	if len(c.Devices) == 0 {
		if ps.plain[class] == nil {
			ps.plain[class] = p.newPool(c)
		}
		return ps.plain[class]
	}
	ps.key = append(ps.key[:0], byte(class))
	for _, word := range c.Devices {
		ps.key = append(append(ps.key, word...), 0)
	}
	found := ps.pinned[string(ps.key)]
	if found == nil {
		found = p.newPool(c)
		ps.pinned[string(ps.key)] = found
	}
	return found
}

func (p *planner) newPool(c *Candidate) *pool {
	found := &pool{}
	for _, i := range p.order {
		if s := &p.slots[i]; s.State != gpustate.Excluded && (!s.Slice || c.Need <= 1) && named(s.GPU, c.Devices) && holds(s.GPU, c.VRAM) {
			found.gpus = append(found.gpus, i)
			if s.attainable() {
				found.attainable++
			}
		}
	}
	return found
}

// nominal is the size that a card is sold as: an 80 GB H100 reports 79.6 GiB.
func nominal(g *gpustate.GPU) int64 { return (g.Total + text.GiB - 1) / text.GiB * text.GiB }

// holds reports whether a card is big enough. One that does not tell its size is taken to be.
func holds(g *gpustate.GPU, vram int64) bool { return g.Total == 0 || vram <= nominal(g) }

// named reports whether a task's device option allows a GPU.
func named(g *gpustate.GPU, devices []string) bool {
	return len(devices) == 0 || slices.ContainsFunc(devices, func(word string) bool {
		if index, ok := asIndex(word); ok {
			return index == g.Index
		}
		if len(word) > 4 && word[3] == '-' && len(word) <= len(g.UUID) && strings.EqualFold(word, g.UUID[:len(word)]) {
			return true
		}
		return inModel(g.Name, word)
	})
}

// asIndex tells an index from a model number such as 4090.
func asIndex(word string) (int, bool) {
	if word == "" || len(word) > 2 || !digit(word[0]) {
		return 0, false
	}
	index, err := strconv.Atoi(word)
	return index, err == nil
}

// inModel finds word in a model's name, but not as the start of a longer number: A10 is not A100.
func inModel(name, word string) bool {
	for end := len(word); word != "" && end <= len(name); end++ {
		if strings.EqualFold(name[end-len(word):end], word) && (end == len(name) || !digit(name[end]) || !digit(name[end-1])) {
			return true
		}
	}
	return false
}

func digit(b byte) bool { return '0' <= b && b <= '9' }

// Impossible says why a task can never run on these GPUs under these limits, or "".
// With no GPUs to judge by, as on a cluster, only the cap counts.
func Impossible(c *Candidate, gpus []gpustate.GPU, limits Limits) string {
	if c.Need <= 0 {
		return ""
	}
	if limits.MaxPerUser > 0 && c.Need > limits.MaxPerUser {
		return fmt.Sprintf("task wants %s but --max-per-user is %d; lower gpus or raise the cap", text.Count(c.Need, "GPU"), limits.MaxPerUser)
	}
	if len(gpus) == 0 {
		return ""
	}
	n := sift(c, gpus)
	if n.big >= c.Need && n.leavable-limits.LeaveFree >= c.Need {
		return ""
	}
	wants, device := "task wants "+text.Count(c.Need, "GPU"), "device="+text.Line(strings.Join(c.Devices, ","))
	switch {
	case len(gpus) < c.Need:
		return fmt.Sprintf("%s but this machine has %d; lower gpus", wants, len(gpus))
	case n.named == 0:
		return fmt.Sprintf("%s matches no GPU here; give an index, a UUID or part of a model name (%s)", device, models(gpus))
	case n.named < c.Need:
		return fmt.Sprintf("%s but %s matches %d; lower gpus or name more devices", wants, device, n.named)
	case n.allowed < c.Need:
		return fmt.Sprintf("%s but --only, --exclude or CUDA_VISIBLE_DEVICES leaves it %d; change the task or allow more GPUs", wants, n.allowed)
	case n.whole < c.Need:
		return fmt.Sprintf("%s but only %d are whole cards, and a MIG slice serves one-GPU tasks only; lower gpus", wants, n.whole)
	case n.big == 0:
		return fmt.Sprintf("task wants vram=%s but the largest GPU it may use has %s; lower vram", text.Size(c.VRAM), text.Size(n.largest))
	case n.big < c.Need:
		return fmt.Sprintf("%s with vram=%s but finds that much on only %d; lower gpus or vram", wants, text.Size(c.VRAM), n.big)
	}
	return fmt.Sprintf("%s but --leave-free keeps %d of %d idle; lower gpus or --leave-free", wants, limits.LeaveFree, n.leavable)
}

// A sieve counts the GPUs that pass each of a task's conditions and all before it.
type sieve struct {
	named, allowed, whole, big int

	leavable int   // not excluded, whether they suit the task or not
	largest  int64 // of those that are whole
}

func sift(c *Candidate, gpus []gpustate.GPU) (n sieve) {
	for i := range gpus {
		g := &gpus[i]
		if g.State != gpustate.Excluded {
			n.leavable++
		}
		// A card that has never answered may turn out to be any model.
		if unknown := g.Name == "" && g.State == gpustate.Unavailable; !unknown && !named(g, c.Devices) {
			continue
		}
		if n.named++; g.State == gpustate.Excluded {
			continue
		}
		if n.allowed++; g.Slice && c.Need > 1 {
			continue
		}
		n.whole++
		n.largest = max(n.largest, g.Total)
		if holds(g, c.VRAM) {
			n.big++
		}
	}
	return n
}

// models lists the machine's GPUs as "0,1: NVIDIA A100; 2: NVIDIA L4".
func models(gpus []gpustate.GPU) string {
	var names []string
	indices := map[string][]int{}
	for _, g := range gpus {
		if indices[g.Name] == nil {
			names = append(names, g.Name)
		}
		indices[g.Name] = slices.Compact(append(indices[g.Name], g.Index))
	}
	for i, name := range names {
		names[i] = text.Ints(indices[name]) + ": " + text.Line(name)
	}
	return strings.Join(names, "; ")
}

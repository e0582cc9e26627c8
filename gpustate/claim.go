package gpustate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/claimfile"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/text"
)

// ErrConflict means that someone else was first, or that the cap would be passed.
var ErrConflict = errors.New("claim withdrawn")

// A Request asks for GPUs for one task.
type Request struct {
	Task   int64
	UUIDs  []string
	VRAM   int64     // on each GPU; 0 if not declared
	Shared bool      // it may join, and be joined by, this user's other shared tasks
	Until  time.Time // when its time limit ends

	MaxPerUser int // 0 for no cap
	PerGPU     int // the most tasks on a GPU where one declares no VRAM

	Loan   gpurule.Loan // for the gpuqueue command, as in Claim
	Packed bool         // likewise
}

// A Hold is a claim that was won. It lasts until it is released, or until the
// last process that has its files open closes them.
type Hold struct {
	Files   []*os.File // locked; each one's Name is its path
	Markers []string   // the gpuR lock files that it created

	// What Confirm needs. These do not change.
	machine *Machine
	bases   []basis
	paths   []string
}

// Release ends the claim.
func (h *Hold) Release() {
	// Markers go first: once the claim has gone, they may be the next task's.
	files := h.Files
	for _, path := range h.Markers {
		_ = aside.Run(path, func() { // one that stays is swept later
			for _, f := range files {
				claimfile.RemoveMarker(path, markerContent(f.Name()))
			}
		})
	}
	for _, f := range h.Files {
		claimfile.Withdraw(f)
	}
	h.Files = nil
	h.Markers = nil
}

// A record is the content of a claim or a place in line.
type record struct {
	Version int       `json:"v"`
	Since   time.Time `json:"since"`

	Queue  string    `json:"queue,omitzero"`
	Task   int64     `json:"task,omitzero"`
	VRAM   int64     `json:"vram,omitzero"`
	Shared bool      `json:"shared,omitzero"`
	Until  time.Time `json:"until,omitzero"`
	Marker string    `json:"marker,omitzero"`

	Loan   gpurule.Loan `json:"loan,omitzero"`
	Packed bool         `json:"packed,omitzero"` // never with Shared, so that the first release stays away

	Foreground bool     `json:"foreground,omitzero"`
	Need       int      `json:"need,omitzero"`
	UUIDs      []string `json:"uuids,omitzero"`
}

func readRecord(content []byte) (r record, understood bool) {
	if json.Unmarshal(content, &r) != nil || r.Version != formatVersion || r.VRAM < 0 {
		return record{}, false
	}
	return r, true
}

// A claim is a Claim with its place in the lock directory.
type claim struct {
	Claim
	name, uuid string
	uid        int
}

func readClaim(name string, p *posting, me int) (claim, bool) {
	escaped, _, _ := strings.Cut(name, ".")
	uuid, err := url.PathUnescape(escaped)
	if err != nil || uuid == "" {
		return claim{}, false
	}
	r, understood := readRecord(p.content)
	if !understood {
		r.Since = p.modified
	}
	if p.uid != me {
		r.Queue = text.Line(r.Queue)
	}
	return claim{name: name, uuid: uuid, uid: p.uid, Claim: Claim{
		User: text.User(p.uid), Mine: p.uid == me, Queue: r.Queue, Task: r.Task,
		VRAM: r.VRAM, Shared: r.Shared, Since: r.Since, Until: r.Until, Loan: r.Loan, Packed: r.Packed,
	}}, true
}

// Claim takes all of the GPUs or none. It weighs other claims and the cap;
// whether outside work is in the way is for the caller to see in a Survey.
func (m *Machine) Claim(r Request) (*Hold, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, errClosed
	}
	if m.latest == nil {
		m.survey()
	}
	for i, uuid := range r.UUIDs {
		if _, ok := m.latest[uuid]; !ok || uuid == "" || slices.Contains(r.UUIDs[:i], uuid) {
			return nil, fmt.Errorf("claim GPU %q: it is unknown or named twice", uuid)
		}
	}
	for try := 1; ; try++ {
		h, err := m.post(r)
		if err != nil {
			return nil, err
		}
		if err = m.contest(r, h); err == nil {
			return m.complete(r, h)
		}
		h.Release()
		if !errors.Is(err, ErrConflict) || try == 5 {
			return nil, err
		}
		// The rival may have seen us and withdrawn too, which would leave the GPU to nobody.
		time.Sleep(rand.N(time.Duration(try) * time.Millisecond))
		if err := m.contest(r, &Hold{}); err != nil {
			return nil, err
		}
	}
}

func (m *Machine) post(r Request) (*Hold, error) {
	h := &Hold{}
	for _, uuid := range r.UUIDs {
		content, err := json.Marshal(record{
			Version: formatVersion, Since: time.Now(), Queue: m.config.Queue, Task: r.Task, VRAM: r.VRAM,
			Shared: r.Shared, Until: r.Until, Loan: r.Loan, Packed: r.Packed, Marker: markerPath(m.config.LockFiles, m.latest[uuid].Index),
		})
		var f *os.File
		if err == nil {
			f, err = m.dir.post(fileName(uuid), claimSuffix, content)
		}
		if err != nil {
			h.Release()
			return nil, err
		}
		h.Files = append(h.Files, f)
	}
	return h, nil
}

// contest returns ErrConflict if any claim but those of h stands in the way of the request.
func (m *Machine) contest(r Request, h *Hold) error {
	posted, err := m.dir.scan()
	if err != nil {
		return err
	}
	posted.claims = slices.DeleteFunc(posted.claims, func(c claim) bool {
		return slices.ContainsFunc(h.Files, func(f *os.File) bool { return f.Name() == m.dir.join(c.name) })
	})
	for _, uuid := range r.UUIDs {
		if rivals := posted.on(uuid); !fits(r, m.latest[uuid], rivals) && !packsWith(r, rivals, m.config.Queue) {
			return fmt.Errorf("%w: %s has claimed GPU %d", ErrConflict, rivals[0].User, m.latest[uuid].Index)
		}
	}
	if overCap(r, posted.claims, m.working, m.dir.token) {
		return fmt.Errorf("%w: it would pass --max-per-user %d", ErrConflict, r.MaxPerUser)
	}
	return nil
}

// fits reports whether a request may stand beside the other claims on a GPU.
func fits(r Request, g GPU, rivals []claim) bool {
	if len(rivals) == 0 {
		return true
	}
	if !r.Shared || g.Exclusive || !shared(rivals) {
		return false
	}
	room := g.Usable - r.VRAM
	declared := r.VRAM > 0 && g.Usable > 0
	for _, c := range rivals {
		room = max(room, -1) - c.VRAM
		declared = declared && c.VRAM > 0
	}
	memoryFits := room >= 0 || g.Usable == 0
	countFits := declared || len(rivals) < r.PerGPU
	return memoryFits && countFits
}

// shared reports whether these claims are all of tasks of this user's that share by size or by count.
func shared(claims []claim) bool {
	return !slices.ContainsFunc(claims, func(c claim) bool { return !c.Mine || !c.Shared })
}

// packsWith reports whether a request and its rivals are all packed tasks of one queue, whose runner alone judges what fits.
func packsWith(r Request, rivals []claim, queue string) bool {
	return r.Packed && !slices.ContainsFunc(rivals, func(c claim) bool { return !c.Mine || !c.Packed || c.Queue != queue })
}

// overCap reports whether a request adds a GPU and leaves the user with too many.
// Only a claim with this token is surely won: another may be about to withdraw.
// Tasks with a loan keep no other from the cap, since they are the ones that are then beyond it.
func overCap(r Request, claims []claim, working map[string]bool, token string) bool {
	counts := func(c claim) bool { return r.Loan.Given() || !c.Loan.Given() }
	surely := map[string]bool{}
	maps.Copy(surely, working)
	for _, c := range claims {
		if c.Mine && !counts(c) {
			delete(surely, c.uuid)
		}
	}
	for _, c := range claims {
		if c.Mine && counts(c) {
			surely[c.uuid] = surely[c.uuid] || strings.Contains(c.name, token)
		}
	}
	adds := false
	for _, uuid := range r.UUIDs {
		adds = adds || !surely[uuid]
		surely[uuid] = true
	}
	return r.MaxPerUser > 0 && adds && len(surely) > r.MaxPerUser
}

// complete adds the markers and stamps of a claim that has won.
func (m *Machine) complete(r Request, h *Hold) (*Hold, error) {
	for i, uuid := range r.UUIDs {
		path := markerPath(m.config.LockFiles, m.latest[uuid].Index)
		created, err := m.dir.markAside(path, h.Files[i].Name())
		if err != nil {
			h.Release()
			return nil, err
		}
		if created {
			h.Markers = append(h.Markers, path)
		}
	}
	for i, uuid := range r.UUIDs {
		m.dir.stamp(uuid, h.Files[i])
	}
	h.noteBases(m, r.UUIDs)
	return h, nil
}

package gpustate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpuqueue/internal/text"
)

// A grant is the GPUs that one running container was given.
type grant struct {
	container string
	entries   []string // indices, UUIDs or "all"
}

type grantList struct {
	grants []grant
	err    error
}

// containers asks Docker in the background.
type containers struct {
	latest grantList
	at     time.Time
	call   *call[grantList]
}

var errDockerSlow = errors.New("docker has yet to answer")

// read waits only if the last answer is too old to trust.
func (c *containers) read(late func(), patience time.Duration) ([]grant, error) {
	collect := func() {
		if c.call != nil && !c.call.running() {
			c.latest = c.call.value
			c.at = c.call.ended
			c.call = nil
		}
	}
	collect()
	if c.call == nil && time.Since(c.at) > freshFor {
		c.call = ask(late, func() grantList {
			grants, err := askDocker()
			return grantList{grants, err}
		})
	}
	if time.Since(c.at) > 3*freshFor {
		if !c.call.wait(patience) {
			return nil, errDockerSlow
		}
		collect()
	}
	return c.latest.grants, c.latest.err
}

func askDocker() ([]grant, error) {
	ctx, cancel := context.WithTimeout(context.Background(), answerWithin)
	defer cancel()
	ids, err := docker(ctx, "ps", "-q")
	if err != nil || len(bytes.TrimSpace(ids)) == 0 {
		return nil, err
	}
	out, err := docker(ctx, append([]string{"inspect"}, strings.Fields(string(ids))...)...)
	// A container that was removed in between is an error, but the others are still printed.
	if err != nil && !strings.Contains(strings.ToLower(err.Error()), "no such object") {
		return nil, err
	}
	return readGrants(out)
}

func docker(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "docker", args...)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("docker %s: no answer within %s", args[0], text.Duration(answerWithin))
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		err = errors.New(text.Clip(text.Line(strings.TrimSpace(string(exit.Stderr))), 200))
	}
	if err != nil {
		err = fmt.Errorf("docker %s: %w", args[0], err)
	}
	return out, err
}

// An inspected is the part of `docker inspect`'s output that tells of GPUs.
type inspected struct {
	Name       string
	Config     struct{ Env []string }
	HostConfig struct {
		Runtime        string
		DeviceRequests []struct {
			Driver       string
			Count        int
			DeviceIDs    []string
			Capabilities [][]string
		}
	}
}

func readGrants(output []byte) ([]grant, error) {
	var all []inspected
	if err := json.Unmarshal(output, &all); err != nil {
		return nil, fmt.Errorf("docker inspect: %w", err)
	}
	var grants []grant
	for _, c := range all {
		g := grant{container: text.Line(strings.TrimPrefix(c.Name, "/"))}
		for _, entry := range c.devices() {
			entry = strings.TrimPrefix(strings.TrimSpace(entry), cdiPrefix)
			card, _, _ := strings.Cut(entry, ":") // 0:1 is a slice of card 0
			g.entries = append(g.entries, card)
		}
		grants = append(grants, g)
	}
	return grants, nil
}

const cdiPrefix = "nvidia.com/gpu="

func (c inspected) devices() (entries []string) {
	for _, r := range c.HostConfig.DeviceRequests {
		nvidia := r.Driver == "nvidia" || r.Driver == "" && slices.Contains(slices.Concat(r.Capabilities...), "gpu")
		for _, id := range r.DeviceIDs {
			if nvidia || strings.HasPrefix(id, cdiPrefix) {
				entries = append(entries, id)
			}
		}
		if nvidia && r.Count < 0 {
			entries = append(entries, "all")
		}
		for i := 0; nvidia && i < min(r.Count, maxGPUs); i++ {
			entries = append(entries, strconv.Itoa(i)) // a count means the first so many
		}
	}
	var visible string
	for _, variable := range c.Config.Env {
		if value, ok := strings.CutPrefix(variable, "NVIDIA_VISIBLE_DEVICES="); ok {
			visible = value
		}
	}
	// CUDA images say "all", which only NVIDIA's runtime obeys, and only without a request.
	if visible == "all" && (entries != nil || !strings.Contains(c.HostConfig.Runtime, "nvidia")) {
		return entries
	}
	return append(entries, strings.Split(visible, ",")...) // "none" and "void" name no GPU
}

// reservedByContainer says which container has a GPU, or "".
func reservedByContainer(id identity, grants []grant, err error) string {
	if err != nil {
		return "possibly given to a container (" + err.Error() + ")"
	}
	for _, g := range grants {
		if slices.Contains(g.entries, "all") || slices.ContainsFunc(g.entries, id.is) {
			return strings.TrimSpace("given to container " + g.container)
		}
	}
	return ""
}

package gpustate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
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
	Name   string
	Config struct {
		Image         string
		Env           []string
		CreateCommand []string // only podman has it
	}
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
		if c.onlyWatches() {
			continue
		}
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

// monitorImage names the images that are given every GPU only to report on it.
var monitorImage = regexp.MustCompile(`(^|/)(dcgm|dcgm-exporter|nvidia[-_](gpu|smi)[-_]exporter|nvitop-exporter|k8s-device-plugin|gpu-feature-discovery)([:@]|$)`)

// onlyWatches reports whether a container is a known monitor, or has the driver's tools and not CUDA.
func (c inspected) onlyWatches() bool {
	capabilities := c.variable("NVIDIA_DRIVER_CAPABILITIES")
	for _, r := range c.HostConfig.DeviceRequests {
		asked := slices.DeleteFunc(slices.Concat(r.Capabilities...), func(name string) bool { return name == "gpu" })
		if len(asked) > 0 {
			capabilities = strings.Join(asked, ",")
		}
		if r.Driver == "cdi" {
			capabilities = "" // it brings CUDA whatever the variable says
			break
		}
	}
	return capabilities == "utility" && c.Config.CreateCommand == nil || monitorImage.MatchString(c.Config.Image)
}

func (c inspected) variable(name string) (value string) {
	for _, variable := range c.Config.Env {
		if rest, ok := strings.CutPrefix(variable, name+"="); ok {
			value = rest
		}
	}
	return value
}

func (c inspected) devices() []string {
	entries := podmanDevices(c.Config.CreateCommand)
	obeysVariable := strings.Contains(c.HostConfig.Runtime, "nvidia")
	for _, r := range c.HostConfig.DeviceRequests {
		nvidia := r.Driver == "nvidia" || r.Driver == "" && slices.Contains(slices.Concat(r.Capabilities...), "gpu")
		obeysVariable = obeysVariable || nvidia // before Docker 27.3, where the request names no GPU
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

	// CUDA images say "all", which counts only where nothing else names a GPU.
	visible := c.variable("NVIDIA_VISIBLE_DEVICES")
	if visible == "all" && (entries != nil || !obeysVariable) {
		return entries
	}
	return append(entries, strings.Split(visible, ",")...) // "none" and "void" name no GPU
}

// podmanDevices finds GPUs in the command that made a container, since podman lists no requests.
// A number after --gpus is left out: it may be an argument of the container's own program.
func podmanDevices(command []string) (entries []string) {
	for i, argument := range command {
		argument = strings.TrimPrefix(argument, "--device=")
		switch {
		case strings.HasPrefix(argument, cdiPrefix):
			entries = append(entries, argument)
		case argument == "--gpus=all", argument == "all" && i > 0 && command[i-1] == "--gpus":
			entries = append(entries, "all")
		}
	}
	return entries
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

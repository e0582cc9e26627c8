package gpustate

import (
	"os"
	"strings"
	"testing"
)

func TestContainerGrants(t *testing.T) {
	const image = `"Config": {"Env": ["PATH=/bin", "NVIDIA_VISIBLE_DEVICES=all"]}, `
	const all = `"HostConfig": {"DeviceRequests": [{"Count": -1, "Capabilities": [["gpu"]]}]}, `
	request := func(r string) string {
		return image + `"HostConfig": {"Runtime": "nvidia", "DeviceRequests": [{` + r + `}]}`
	}
	for container, want := range map[string]string{
		image + `"HostConfig": {"Runtime": "runc", "DeviceRequests": null}`:                                                  "---",
		image + `"HostConfig": {"Runtime": "nvidia"}`:                                                                        "xxx",
		`"Config": {"Env": ["NVIDIA_VISIBLE_DEVICES=0,2"]}, "HostConfig": {"Runtime": "nvidia"}`:                             "x-x",
		`"Config": {"Env": ["NVIDIA_VISIBLE_DEVICES=none"]}, "HostConfig": {"Runtime": "nvidia"}`:                            "---",
		request(`"Driver": "", "Count": -1, "DeviceIDs": null, "Capabilities": [["gpu"]]`):                                   "xxx",
		request(`"Driver": "nvidia", "Count": 2, "Capabilities": [["gpu"]]`):                                                 "xx-",
		request(`"Driver": "", "Count": 0, "DeviceIDs": ["GPU-b", "2:1"], "Capabilities": [["gpu"]]`):                        "-xx",
		request(`"Driver": "cdi", "DeviceIDs": ["nvidia.com/gpu=1", "amd.com/gpu=0"]`):                                       "-x-",
		image + `"HostConfig": {"Runtime": "runc", "DeviceRequests": [{"Count": 0, "Capabilities": [["gpu"]]}]}`:             "xxx",
		request(`"Driver": "nvidia", "Count": -1, "Capabilities": [["gpu", "utility"]]`):                                     "---",
		request(`"Driver": "nvidia", "Count": -1, "Capabilities": [["gpu", "compute", "utility"]]`):                          "xxx",
		all + `"Config": {"Env": ["NVIDIA_DRIVER_CAPABILITIES=utility"]}`:                                                    "---",
		all + `"Config": {"Image": "nvcr.io/nvidia/k8s/dcgm-exporter:4.1.1-4.0.4-ubuntu22.04"}`:                              "---",
		all + `"Config": {"Image": "lab/trainer-with-dcgm:1"}`:                                                               "xxx",
		`"Config": {"CreateCommand": ["podman", "run", "--device", "nvidia.com/gpu=1", "--device=nvidia.com/gpu=2", "img"]}`: "-xx",
		`"Config": {"CreateCommand": ["podman", "run", "--gpus", "all", "img"]}`:                                             "xxx",
		`"Config": {"CreateCommand": ["podman", "run", "img", "fit.py", "--gpus", "1"]}`:                                     "---",
	} {
		grants, err := readGrants([]byte(`[{"Name": "/lab", ` + container + `}]`))
		check(t, err)
		got := ""
		for i, uuid := range []string{"GPU-a", "GPU-b", "GPU-c"} {
			got += map[string]string{"": "-", "given to container lab": "x"}[reservedByContainer(identity{i, uuid, uuid}, grants, nil)]
		}
		if got != want {
			t.Errorf("%s: %s, want %s", container, got, want)
		}
	}
}

func TestAvoidContainers(t *testing.T) {
	w := newWorld(t, 2)
	t.Setenv("PATH", w.Home)
	fake := func(script string) {
		check(t, os.WriteFile(w.Home+"/next", []byte("#!/bin/sh\n"+script), 0o755))
		check(t, os.Rename(w.Home+"/next", w.Home+"/docker"))
	}
	fake(`[ "$*" = "ps -q" ] && printf 'aa\nbb\n' && exit
[ "$*" = "inspect aa bb" ] || exit 2
echo '[{"Name": "/lab", "HostConfig": {"DeviceRequests": [{"Driver": "nvidia", "DeviceIDs": ["1"]}]}}]'
echo 'Error: No such object: bb' >&2; exit 1`)
	c := w.config()
	c.AvoidContainers = true
	m := w.open(func(d *Config) { *d = c })
	w.expect(m.Glance, "idle reserved")
	fake(`echo permission denied >&2; exit 1`)
	if g := w.eventually(m.Glance, "reserved reserved").GPUs[0]; !strings.Contains(g.Reason, "permission denied") {
		t.Error(g.Reason)
	}
	_, err := Open(c)
	wantError(t, err, "permission denied")
}

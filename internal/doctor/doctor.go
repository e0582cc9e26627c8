// Package doctor checks that a machine is fit for gpuqueue.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// A Finding is the result of one check.
type Finding struct{ Subject, Verdict, Detail string }

// The verdicts.
const (
	Fine    = "ok"
	Notable = "note"
	Wrong   = "problem"
)

// A Doctor knows the user's settings, and reaches the GPUs as the other commands do.
type Doctor struct {
	File       string   // the task file
	NoFile     error    // why there is none
	Objections []string // what a runner would refuse
	Slurm      bool     // tasks run on a cluster
	Machine    gpustate.Config
	GPUNote    string // what limits the GPUs without the user having asked, or ""

	OpenMachine  func() (machine *gpustate.Machine, done func(), err error)
	WithBadCards func(gpustate.Survey) gpustate.Survey // marks those that the user's queues have set aside
	Acquire      func(context.Context, *gpustate.Machine, dispatch.Wish) (dispatch.Grant, error)
}

// Examine reports the findings one by one, since a framework takes a while to load.
func (d Doctor) Examine(report func(Finding)) {
	for _, objection := range d.Objections {
		report(Finding{"set-up", Wrong, objection})
	}
	report(examineBash())
	report(examineFile(d.File, d.NoFile))
	report(examineLogout("/", userUnits()))
	if d.Slurm {
		report(examineSlurm())
	} else {
		d.examineGPUs(report)
	}
}

func examineBash() Finding {
	const subject = "bash"
	bash, err := exec.LookPath("bash")
	if err != nil {
		return Finding{subject, Wrong, "not on PATH; every task runs under it"}
	}
	out, err := exec.Command(bash, "--norc", "-c", `echo "$BASH_VERSION"`).Output()
	if err != nil {
		return Finding{subject, Wrong, fmt.Sprintf("%s does not run: %v", bash, err)}
	}

	version := lastLine(out) // $BASH_ENV may have printed others
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // what gives no version is too old
	if major < 4 || major == 4 && minor < 2 {
		return Finding{subject, Wrong, fmt.Sprintf("%s has version %q, and tasks need 4.2 or later; put a newer bash ahead of it on PATH", bash, version)}
	}
	return Finding{subject, Fine, bash + ", version " + version}
}

func lastLine(output []byte) string {
	s := strings.TrimSpace(string(output))
	return s[strings.LastIndexByte(s, '\n')+1:]
}

func examineSlurm() Finding {
	for _, program := range []string{"sbatch", "squeue", "scancel"} {
		if _, err := exec.LookPath(program); err != nil {
			return Finding{"Slurm", Wrong, program + " is not on PATH; use a login node, or load the site's module"}
		}
	}
	return Finding{"Slurm", Fine, "sbatch, squeue and scancel are on PATH"}
}

func (d Doctor) examineGPUs(report func(Finding)) {
	if d.GPUNote != "" {
		report(Finding{"GPUs", Notable, d.GPUNote})
	}
	machine, done, err := d.OpenMachine()
	if err != nil {
		report(Finding{"GPUs", Wrong, err.Error()})
		return
	}
	defer done()
	survey := d.WithBadCards(machine.Survey())
	idle := 0
	for _, g := range survey.GPUs {
		if g.Idle() {
			idle++
		} else if g.State == gpustate.Unavailable {
			report(Finding{fmt.Sprintf("GPU %d", g.Index), Wrong, g.Reason})
		}
	}
	if survey.Problem != "" {
		report(Finding{"driver", Wrong, survey.Problem})
		return
	}
	report(Finding{"driver", Fine, fmt.Sprintf("%s; %s, %d idle", machine.Driver(), text.Count(len(survey.GPUs), "GPU"), idle)})
	if d.Machine.Simulate > 0 {
		report(Finding{"frameworks", Notable, "not tried on pretend GPUs"})
		return
	}
	report(examineLockDir(d.Machine.LockDir))
	d.examineFrameworks(machine, report)
}

func examineFile(file string, err error) Finding {
	const subject = "file system"
	var at queue.Location
	if err == nil {
		at, err = queue.Locate(file)
	}
	if err != nil {
		return Finding{subject, Wrong, err.Error()}
	}
	if at.Network {
		return Finding{subject, Notable, file + " is on a shared file system: it is polled, and lines appended from two hosts at once can be lost"}
	}
	return Finding{subject, Fine, file + " is on a local file system"}
}

func examineLockDir(dir string) Finding {
	const subject = "lock directory"
	info, err := os.Stat(dir)
	if err != nil {
		return Finding{subject, Wrong, err.Error()}
	}
	if info.Mode().Perm() != 0o777 || info.Mode()&os.ModeSticky == 0 {
		return Finding{subject, Wrong, fmt.Sprintf("%s is not open to every user, so colleagues' claims cannot meet yours; its owner should run: chmod 1777 %[1]s", dir)}
	}
	if at, err := queue.Locate(filepath.Join(dir, "probe")); err == nil && at.Network {
		return Finding{subject, Notable, dir + " is not on a local file system; claims are safest on one"}
	}
	return Finding{subject, Fine, dir}
}

// Each prints how many GPUs a framework sees.
var frameworks = []struct{ name, module, count string }{
	{"PyTorch", "torch", "import torch; n = torch.cuda.device_count(); [torch.zeros(1, device=f'cuda:{i}') for i in range(n)]; print(n)"},
	{"TensorFlow", "tensorflow", "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"},
	{"JAX", "jax", "import jax; print(sum(d.platform != 'cpu' for d in jax.devices()))"},
}

func (d Doctor) examineFrameworks(machine *gpustate.Machine, report func(Finding)) {
	python, err := exec.LookPath("python")
	if err != nil {
		python = "python3"
	}
	found := false
	for _, f := range frameworks {
		if exec.Command(python, "-c", "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))", f.module).Run() != nil {
			continue
		}
		found = true
		for n := 1; n <= 2; n++ {
			verdict, detail := d.tryFramework(machine, python, f.count, n)
			report(Finding{f.name, verdict, detail})
		}
	}
	if !found {
		report(Finding{"frameworks", Notable, "this Python has none of PyTorch, TensorFlow and JAX; activate your environment first"})
	}
}

func (d Doctor) tryFramework(machine *gpustate.Machine, python, program string, n int) (verdict, detail string) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	options := queue.NewOptions()
	given := text.Count(n, "GPU")
	options.GPUs = n
	grant, err := d.Acquire(ctx, machine, dispatch.Wish{Options: options, Claim: true})
	if errors.As(err, new(*dispatch.Shortage)) {
		return Notable, fmt.Sprintf("not tried with %s: %v", given, err)
	}
	if err != nil {
		return Wrong, err.Error()
	}
	defer grant.Hold.Release()
	cmd := exec.CommandContext(ctx, python, "-c", program)
	cmd.Env = append(grant.Environ, "XLA_PYTHON_CLIENT_PREALLOCATE=false")
	out, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return Wrong, fmt.Sprintf("fails with %s (%v): %s", given, err, lastLine(failure.Stderr))
	}
	if err != nil {
		return Wrong, err.Error()
	}
	if seen := lastLine(out); seen != fmt.Sprint(n) {
		return Wrong, fmt.Sprintf("sees %s of the %s given (CUDA_VISIBLE_DEVICES=%s); check that its build has CUDA and fits the driver", seen, given, grant.Visible)
	}
	return Fine, fmt.Sprintf("sees the %s given (CUDA_VISIBLE_DEVICES=%s)", given, grant.Visible)
}

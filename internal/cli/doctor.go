package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// A finding is the result of one of doctor's checks.
type finding struct{ subject, verdict, detail string }

const (
	fine    = "ok"
	notable = "note"
	wrong   = "problem"
)

func doctorCommand(s *settings) *cobra.Command {
	return s.give(&cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine is fit for gpuqueue",
		Long: `Check bash, the driver, the lock directory, the task file's file system, whether
logging out kills processes, and that PyTorch, TensorFlow and JAX see the one,
then two, idle GPUs that they are given. The exit status is 1 for a problem.`,
		Args: atMost(0),
		RunE: func(*cobra.Command, []string) error {
			problems := 0
			s.examine(func(f finding) {
				verdict := fmt.Sprintf("%-8s", f.verdict)
				if f.verdict == wrong {
					problems++
					if colourful(os.Stdout) {
						verdict = ansi.Style{}.ForegroundColor(ansi.Red).Styled(verdict)
					}
				}
				fmt.Println(hang(fmt.Sprintf("%s %-15s ", verdict, f.subject), text.Line(f.detail)))
			})
			if problems > 0 {
				return failf("%s", text.Count(problems, "problem"))
			}
			return nil
		},
	}, fileFlags, gpuFlags, []string{"trust-file", "backend"})
}

// examine reports the findings one by one, since a framework takes a while to load.
func (s *settings) examine(report func(finding)) {
	file, noFile := s.queueFile()
	for _, objection := range s.objections(file) {
		report(finding{"set-up", wrong, objection})
	}
	report(examineBash())
	report(examineFile(file, noFile))
	report(examineLogout("/", userUnits()))
	if s.backend == "slurm" {
		report(examineSlurm())
	} else {
		s.examineGPUs(report)
	}
}

func examineBash() finding {
	const subject = "bash"
	bash, err := exec.LookPath("bash")
	if err != nil {
		return finding{subject, wrong, "not on PATH; every task runs under it"}
	}
	out, err := exec.Command(bash, "--norc", "-c", `echo "$BASH_VERSION"`).Output()
	if err != nil {
		return finding{subject, wrong, fmt.Sprintf("%s does not run: %v", bash, err)}
	}

	version := lastLine(out) // $BASH_ENV may have printed others
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // what gives no version is too old
	if major < 4 || major == 4 && minor < 2 {
		return finding{subject, wrong, fmt.Sprintf("%s has version %q, and tasks need 4.2 or later; put a newer bash ahead of it on PATH", bash, version)}
	}
	return finding{subject, fine, bash + ", version " + version}
}

func lastLine(output []byte) string {
	s := strings.TrimSpace(string(output))
	return s[strings.LastIndexByte(s, '\n')+1:]
}

func examineSlurm() finding {
	for _, program := range []string{"sbatch", "squeue", "scancel"} {
		if _, err := exec.LookPath(program); err != nil {
			return finding{"Slurm", wrong, program + " is not on PATH; use a login node, or load the site's module"}
		}
	}
	return finding{"Slurm", fine, "sbatch, squeue and scancel are on PATH"}
}

func (s *settings) examineGPUs(report func(finding)) {
	if note := s.inheritedLimit(); note != "" {
		report(finding{"GPUs", notable, note})
	}
	machine, done, err := s.openMachine()
	if err != nil {
		report(finding{"GPUs", wrong, err.Error()})
		return
	}
	defer done()
	survey, idle := machine.Survey(), 0
	for _, g := range survey.GPUs {
		if g.Idle() {
			idle++
		} else if g.State == gpustate.Unavailable {
			report(finding{fmt.Sprintf("GPU %d", g.Index), wrong, g.Reason})
		}
	}
	if survey.Problem != "" {
		report(finding{"driver", wrong, survey.Problem})
		return
	}
	report(finding{"driver", fine, fmt.Sprintf("%s; %s, %d idle", machine.Driver(), text.Count(len(survey.GPUs), "GPU"), idle)})
	if s.Machine.Simulate > 0 {
		report(finding{"frameworks", notable, "not tried on pretend GPUs"})
		return
	}
	report(examineLockDir(s.Machine.LockDir))
	s.examineFrameworks(machine, report)
}

func examineFile(file string, err error) finding {
	const subject = "file system"
	var at queue.Location
	if err == nil {
		at, err = queue.Locate(file)
	}
	if err != nil {
		return finding{subject, wrong, err.Error()}
	} else if at.Network {
		return finding{subject, notable, file + " is on a shared file system: it is polled, and lines appended from two hosts at once can be lost"}
	}
	return finding{subject, fine, file + " is on a local file system"}
}

func examineLockDir(dir string) finding {
	const subject = "lock directory"
	info, err := os.Stat(dir)
	if err != nil {
		return finding{subject, wrong, err.Error()}
	} else if info.Mode().Perm() != 0o777 || info.Mode()&os.ModeSticky == 0 {
		return finding{subject, wrong, fmt.Sprintf("%s is not open to every user, so colleagues' claims cannot meet yours; its owner should run: chmod 1777 %[1]s", dir)}
	}
	if at, err := queue.Locate(filepath.Join(dir, "probe")); err == nil && at.Network {
		return finding{subject, notable, dir + " is not on a local file system; claims are safest on one"}
	}
	return finding{subject, fine, dir}
}

// Each prints how many GPUs a framework sees.
var frameworks = []struct{ name, module, count string }{
	{"PyTorch", "torch", "import torch; n = torch.cuda.device_count(); [torch.zeros(1, device=f'cuda:{i}') for i in range(n)]; print(n)"},
	{"TensorFlow", "tensorflow", "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"},
	{"JAX", "jax", "import jax; print(sum(d.platform != 'cpu' for d in jax.devices()))"},
}

func (s *settings) examineFrameworks(machine *gpustate.Machine, report func(finding)) {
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
			verdict, detail := s.tryFramework(machine, python, f.count, n)
			report(finding{f.name, verdict, detail})
		}
	}
	if !found {
		report(finding{"frameworks", notable, "this Python has none of PyTorch, TensorFlow and JAX; activate your environment first"})
	}
}

func (s *settings) tryFramework(machine *gpustate.Machine, python, program string, n int) (verdict, detail string) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	options, given := queue.NewOptions(), text.Count(n, "GPU")
	options.GPUs = n
	grant, err := s.acquire(ctx, machine, dispatch.Wish{Options: options, Claim: true, Environ: environ()})
	if errors.As(err, new(*dispatch.Shortage)) {
		return notable, fmt.Sprintf("not tried with %s: %v", given, err)
	} else if err != nil {
		return wrong, err.Error()
	}
	defer grant.Hold.Release()
	cmd := exec.CommandContext(ctx, python, "-c", program)
	cmd.Env = append(grant.Environ, "XLA_PYTHON_CLIENT_PREALLOCATE=false")
	out, err := cmd.Output()
	if failure := (*exec.ExitError)(nil); errors.As(err, &failure) {
		return wrong, fmt.Sprintf("fails with %s (%v): %s", given, err, lastLine(failure.Stderr))
	} else if err != nil {
		return wrong, err.Error()
	} else if seen := lastLine(out); seen != fmt.Sprint(n) {
		return wrong, fmt.Sprintf("sees %s of the %s given (CUDA_VISIBLE_DEVICES=%s); check that its build has CUDA and fits the driver", seen, given, grant.Visible)
	}
	return fine, fmt.Sprintf("sees the %s given (CUDA_VISIBLE_DEVICES=%s)", given, grant.Visible)
}

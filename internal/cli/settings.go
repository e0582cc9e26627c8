package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpuqueue/dispatch"
	"gpuqueue/internal/inforce"
	"gpuqueue/internal/pack"
	"gpuqueue/internal/setting"
	"gpuqueue/internal/text"
	"gpuqueue/internal/usage"
	"gpuqueue/internal/when"
)

// settings are the flags that may also come from the environment and the config files.
type settings struct {
	dispatch.Config
	backend     string
	sbatchArgs  string
	maxPending  int
	notify      []string
	notifyOn    []string
	onEvent     string
	tensorboard string
	metrics     string

	flags *pflag.FlagSet
}

// The settings, in the groups that commands take.
var (
	fileFlags    = []string{"file"}
	readingFlags = []string{"gpus", "defaults", "split"}
	gpuFlags     = []string{"only", "exclude", "max-load", "max-memory", "ignore-processes", "user", "avoid-containers", "lock-files", "lock-dir", "simulate"}
	placingFlags = []string{"max-per-user", "order", "per-gpu", "leave-free", "share-with-others", "settle", "interval"}
	runnerFlags  = []string{"exit-when-empty", "keep-file", "trust-file", "append", "log-dir", "max-log", "patience", "warm-up", "borrow", "pause-after", "hours", "grace"}
	tellingFlags = []string{"notify", "notify-on", "on-event", "tensorboard", "metrics"}
	slurmFlags   = []string{"backend", "sbatch-args", "max-pending"}
)

var (
	backends = []string{"local", "slurm"}
	orders   = []string{"first", "last", "random", "load", "memory"}
	events   = []string{"start", "done", "failed", "stalled", "paused", "empty"}
)

func newSettings() *settings {
	f := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	s := &settings{flags: f}
	m := &s.Machine
	l := &s.Limits
	f.Var(setting.NewValue(&s.File, "file", "", parseTaskFile), "file", "the task file, text or YAML; {host} is this host (default ~/task_queue.txt)")
	f.Var(setting.NewValue(&s.DefaultGPUs, "N", "1", parseGPUs), "gpus", "GPUs for a task that does not say")
	f.Var(setting.NewValue(&s.Rules.Defaults, "options", "", parseDefaults), "defaults", "options for the tasks that do not say, such as 'preemptible=yes retries=1'")
	f.BoolVar(&s.Split, "split", false, "run a script's statements side by side; implies --keep-file")
	f.Var(setting.Choice(&s.backend, backends...), "backend", "where tasks run: local or slurm")

	f.StringSliceVar(&m.Only, "only", nil, "use only these `GPUs`, by index or UUID")
	f.StringSliceVar(&m.Exclude, "exclude", nil, "never use these `GPUs`")
	f.Var(setting.NewValue(&m.MaxLoad, "share", "0.1", setting.ParseFraction), "max-load", "the most load on an idle GPU, as 0.1 or 10%")
	f.Var(setting.NewValue(&m.MaxMemory, "share", "0.1", setting.ParseFraction), "max-memory", "the most memory in use on an idle GPU")
	f.BoolVar(&m.IgnoreProcesses, "ignore-processes", false, "judge GPUs by load and memory alone")
	f.StringSliceVar(&m.Users, "user", nil, "another `account` whose processes count as yours")
	f.BoolVar(&m.AvoidContainers, "avoid-containers", false, "skip GPUs that running Docker containers have")
	f.Var(setting.Path(&m.LockFiles, "pattern"), "lock-files", "honour gpuR's lock files, such as '/var/lock/GPU/lock{n}'")
	m.LockDir = "/tmp/gpuqueue-locks"
	f.Var(setting.Path(&m.LockDir, "dir"), "lock-dir", "where users' claims meet (default /tmp/gpuqueue-locks)")
	f.Var(setting.Count(&m.Simulate, "", 1), "simulate", "use N pretend GPUs")

	f.Var(setting.NewValue(&l.MaxPerUser, "N", "", setting.ParseCap), "max-per-user", "the most GPUs you hold, over all your queues and other work")
	f.Var(setting.Choice(&l.Order, orders...), "order", "which idle GPU to take: first, last, random, load or memory")
	f.Var(setting.Count(&l.PerGPU, "1", 1), "per-gpu", "tasks on one GPU")
	f.Var(setting.Count(&l.LeaveFree, "", 0), "leave-free", "idle GPUs to leave for colleagues")
	f.BoolVar(&l.ShareWithOthers, "share-with-others", false, "let tasks with vram use what outside work leaves free")
	f.Var(setting.Duration(&m.Settle, "1m"), "settle", "how long a GPU stays quiet after outside work before it is taken")
	f.Var(setting.NewValue(&s.Interval, "duration", "1s", parseInterval), "interval", "how often GPUs are read while something runs or waits")

	f.BoolVar(&s.ExitWhenEmpty, "exit-when-empty", false, "end once nothing runs and nothing more can")
	f.BoolVar(&s.Keep, "keep-file", false, "never write the task file")
	f.BoolVar(&s.Trust, "trust-file", false, "run a file that other users can write")
	f.StringVar(&s.Append, "append", "", "`arguments` for every task's command, such as '--gpu-id={gpu}'")
	f.Var(setting.Path(&s.LogDir, "dir"), "log-dir", "where tasks' logs go (default: beside the task file)")
	f.Var(setting.NewValue(&s.Rules.MaxLog, "size", "", text.ParseSize), "max-log", "stop and fail a task whose log passes this size, such as 2G")
	f.Var(setting.Duration(&l.Patience, "24h"), "patience", "how long a big task lets others pass on a guess; 0 keeps strict order")
	f.Var(setting.NewValue(&s.Rules.WarmUp, "duration", text.Limit(pack.DefaultWarmUp), parseInterval), "warm-up", "how long a task with vram=auto must use steady memory before others join it")
	f.BoolVar(&s.Rules.Borrowing.On, "borrow", false, "let preemptible tasks take idle GPUs beyond --max-per-user, until they are wanted")
	f.Var(setting.Count(&s.PauseAfter, "5", 0), "pause-after", "pause after N quick failures in a row; 0 never")
	f.Var(setting.NewValue(&s.Rules.Hours, "hours", "", when.ParseHours), "hours", "start tasks only then, as in 20:00-08:00 or sat-sun,20:00-08:00")
	f.Var(setting.Duration(&s.Grace, "40s"), "grace", "time between TERM and KILL")
	f.StringArrayVar(&s.notify, "notify", nil, "send notifications to this `URL`; better in the config file, since ps shows flags")
	f.StringSliceVar(&s.notifyOn, "notify-on", []string{"failed", "stalled", "paused", "empty"}, "`events` to tell of: start, done, failed, stalled, paused, empty")
	f.StringVar(&s.onEvent, "on-event", "", "run this `command` at each such event, with the facts in variables")
	f.Var(setting.Path(&s.tensorboard, "dir"), "tensorboard", "write GPU use as TensorBoard events")
	f.StringVar(&s.metrics, "metrics", "", "serve Prometheus metrics at this `address`, such as :19400")
	f.StringVar(&s.sbatchArgs, "sbatch-args", "", "the site's `options` for sbatch, such as '-p gpu -A lab'")
	f.Var(setting.Count(&s.maxPending, "20", 1), "max-pending", "the most jobs left pending in Slurm")

	return s
}

func parseDefaults(typed string) (string, error) {
	_, err := inforce.ParseDefaults(typed)
	return strings.TrimSpace(typed), err
}

func parseInterval(s string) (time.Duration, error) {
	d, err := text.ParseDuration(s)
	if err == nil && d < 10*time.Millisecond {
		err = errors.New("give at least 10ms")
	}
	return d, err
}

// give lets a command take some groups of settings as flags, and resolves the rest before it runs.
func (s *settings) give(c *cobra.Command, groups ...[]string) *cobra.Command {
	c.Flags().SortFlags = false
	for _, name := range slices.Concat(groups...) {
		c.Flags().AddFlag(s.flags.Lookup(name))
	}
	c.PreRunE = func(*cobra.Command, []string) error { return usage.WithoutURLs(s.resolve()) }
	return c
}

var machineConfig = "/etc/gpuqueue/config.yaml"

// resolve fills in what no flag has set.
func (s *settings) resolve() error {
	machine, err := setting.Resolve(s.flags, machineConfig)
	if err != nil {
		return err
	}
	s.applyCap(machine)
	if visible, ok := os.LookupEnv("CUDA_VISIBLE_DEVICES"); ok {
		s.Machine.Visible = &visible
	}
	for _, event := range strings.Fields(strings.ReplaceAll(strings.Join(s.notifyOn, " "), ",", " ")) {
		if err := setting.OneOf(event, events); err != nil {
			return fmt.Errorf("notify-on: %s", setting.Quoting(event, err.Error()))
		}
	}
	return nil
}

// applyCap brings --max-per-user under the machine's cap, and keeps --borrow within what the machine allows.
func (s *settings) applyCap(machine setting.Machine) {
	own := s.Limits.MaxPerUser
	if machine.Cap > 0 && (own == 0 || machine.Cap < own) {
		s.Limits.MaxPerUser = machine.Cap
	}

	borrowing := &s.Rules.Borrowing
	if !borrowing.On {
		return
	}
	if !s.flags.Changed("leave-free") {
		borrowing.LeaveFree = 1
	}
	if machine.AllowsBorrowing {
		return
	}
	borrowing.Most = machine.Cap
	if machine.GaveMaxPerUser {
		borrowing.Most = s.Limits.MaxPerUser
	}
}

func (s *settings) strayVariables() []string { return setting.StrayVariables(s.flags) }

// environ is the environment without the settings that may hold secrets.
func environ() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, setting.Variable("notify")+"=") || strings.HasPrefix(v, setting.Variable("on-event")+"=")
	})
}

func parseGPUs(s string) (int, error) {
	if strings.Contains(s, ",") {
		return 0, fmt.Errorf("give a count for each task; --only picks particular GPUs")
	}
	return setting.ParseCount(s, 0)
}

// parseTaskFile is setting.ParsePath with {host} as the short host name, so that one setting gives each machine its own queue.
func parseTaskFile(s string) (string, error) {
	host, err := os.Hostname()
	if err != nil && strings.Contains(s, "{host}") {
		return "", fmt.Errorf("%w; write the host's name in place of {host}", err)
	}
	return setting.ParsePath(withHost(s, host))
}

func withHost(s, host string) string {
	short, _, _ := strings.Cut(host, ".")
	return strings.ReplaceAll(s, "{host}", short)
}

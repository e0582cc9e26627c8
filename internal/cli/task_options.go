package cli

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/internal/setting"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/when"
	"gpuqueue/queue"
)

// The task options, as flags.
var optionFlags = []struct{ name, kind, usage string }{
	{"name", "name", "a name to choose it by; several tasks may share one"},
	{"gpus", "N", "how many GPUs: a count, 0 for none, or a range such as 2-4"},
	{"vram", "size", "memory needed on each GPU, such as 20G, or auto; lets it share a GPU"},
	{"share", "yes|no", "no: never share a GPU"},
	{"device", "GPUs", "indices, UUIDs or part of a model name, such as A100"},
	{"after", "tasks", "names, ids or prev that must succeed first; * is any text"},
	{"after-any", "tasks", "the same, but they need only end"},
	{"key", "text", "queue nothing if a task has this key, and print that one"},
	{"priority", "N", "higher starts first"},
	{"time", "duration", "time limit, such as 6h"},
	{"retries", "N", "further attempts after a failure or a reboot"},
	{"dir", "dir", "working directory (default: the current one)"},
	{"env", "NAME[=value]", "a variable, by default with your value; may be repeated"},
	{"log", "file", "where its output goes"},
	{"mask", "yes|no", "no: leave every GPU visible, for scripts that use cuda:{gpu}"},
	{"preemptible", "yes|no", "yes: it may fill any gap, and gives way when its GPUs are needed"},
	{"signal", "name", "what tells it to save and end, such as USR1 (default TERM)"},
	{"hold", "yes|no", "yes: it waits until \"gpuqueue set TASK hold=no\""},
	{"begin", "WHEN", "it waits until then: 2h, 22:00, 'mon 9:00' or a date"},
	{"stall", "duration", "fail it once it has been silent this long with idle GPUs"},
	{"snapshot", "yes|no", "yes: run the code as it is now, whatever is edited meanwhile"},
	{"sbatch", "options", "extra sbatch options under the Slurm backend"},
}

// taskOptions collects options from flags, both as typed and as read.
type taskOptions struct {
	typed   [][2]string
	read    *queue.Options
	carried []string // the variables whose values are the caller's
}

// takeOptions gives c flags for the named task options, or for all. Words after the first argument are the user's command.
func takeOptions(c *cobra.Command, names ...string) *taskOptions {
	o := &taskOptions{read: queue.NewOptions()}
	for _, f := range optionFlags {
		if len(names) == 0 || slices.Contains(names, f.name) {
			c.Flags().Var(setting.NewValue(new(string), f.kind, "", func(value string) (string, error) {
				return value, o.set(f.name, value)
			}), f.name, f.usage)
		}
	}
	c.Flags().SortFlags = false
	c.Flags().SetInterspersed(false)
	return o
}

func (o *taskOptions) set(key, value string) error {
	onlyAName := key == "env" && shell.CheckAssignment(value) != nil && shell.CheckAssignment(value+"=") == nil
	if onlyAName {
		yours, isSet := os.LookupEnv(value)
		if !isSet {
			return fmt.Errorf("%s is not set here; export it first, or write %[1]s=value", value)
		}
		o.carried = append(o.carried, value)
		value += "=" + yours
	}
	if key == "begin" {
		if _, err := when.NowOrLater(value, time.Now()); err != nil {
			return err
		}
	}
	o.typed = append(o.typed, [2]string{key, value})
	return o.read.Set(key, value)
}

func needCommand(c *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("give a command, as in: %s -- python train.py", c.CommandPath())
	}
	return nil
}

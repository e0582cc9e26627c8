package cli

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/machine"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/screen"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
	"gpuqueue/internal/usage"
)

// A gpuRecord is a GPU as `gpus --json` prints it. Fields may be added, never changed.
type gpuRecord struct {
	Index     int             `json:"index"`
	UUID      string          `json:"uuid"`
	Name      string          `json:"name"`
	Idle      bool            `json:"idle"`
	Reason    string          `json:"reason"`
	TotalMiB  *int64          `json:"memory_total_mib"`
	UsedMiB   *int64          `json:"memory_used_mib"`
	Load      *float64        `json:"load"`
	Processes []processRecord `json:"processes"`
	Claims    []claimRecord   `json:"claims"`
}

type processRecord struct {
	PID      int    `json:"pid"`
	User     string `json:"user"`
	UsedMiB  *int64 `json:"memory_used_mib"`
	Graphics bool   `json:"graphics"`
}

type claimRecord struct {
	User     string    `json:"user"`
	Task     int64     `json:"task"`
	Since    time.Time `json:"since"`
	Borrowed bool      `json:"borrowed"`
}

func ifKnown[T any](known bool, value T) *T {
	if !known {
		return nil
	}
	return &value
}

func recordOf(g gpustate.GPU) gpuRecord {
	r := gpuRecord{
		Index: g.Index, UUID: g.UUID, Name: g.Name, Idle: g.Idle(), Processes: []processRecord{}, Claims: []claimRecord{},
		TotalMiB: ifKnown(g.Total > 0, g.Total/text.MiB), UsedMiB: ifKnown(g.Total > 0, g.Used/text.MiB), Load: ifKnown(g.Load >= 0, g.Load),
	}
	if !r.Idle {
		r.Reason = screen.Verdict(g)
	}
	for _, p := range g.Processes {
		r.Processes = append(r.Processes, processRecord{p.PID, p.User, ifKnown(p.Memory >= 0, p.Memory/text.MiB), p.Graphics})
	}
	for _, c := range g.Claims {
		r.Claims = append(r.Claims, claimRecord{c.User, c.Task, c.Since, c.Loan.Borrowed})
	}
	return r
}

func gpusCommand(s *settings) *cobra.Command {
	var asJSON, watch bool
	c := &cobra.Command{
		Use:     "gpus",
		Short:   "Show each GPU, who is on it, and whether it is idle",
		Long:    "Show each GPU, who is on it, and whether it is idle. It needs no task file.",
		Example: "  gpuqueue gpus\n  gpuqueue gpus --watch",
		Args:    usage.AtMost(0),
		RunE: func(*cobra.Command, []string) error {
			gpus, done, err := s.openMachine()
			if err != nil {
				return err
			}
			defer done()
			ctx, stop := interrupted()
			defer stop()
			for {
				survey := withBadCards(gpus.Survey(), s.File)
				if watch && !asJSON && isTerminal(os.Stdout) {
					fmt.Print(ansi.CursorHomePosition + ansi.EraseEntireScreen)
				}
				if err := printGPUs(survey, asJSON); err != nil || !watch {
					return err
				}
				select {
				case <-ctx.Done():
					return nil
				case <-time.After(s.Interval):
				}
			}
		},
	}
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	c.Flags().BoolVar(&watch, "watch", false, "print again at every interval, until Ctrl-C")
	return s.give(c, gpuFlags, []string{"settle", "interval"})
}

// withBadCards marks the cards that the user's queues have set aside: those being run, and the one named or else the default.
func withBadCards(survey gpustate.Survey, named string) gpustate.Survey {
	usual, _ := defaultFile() // without a home there is none to read
	for _, file := range append(dispatch.RunningFiles(registry()), cmp.Or(named, usual)) {
		survey = machine.SetAside(survey, state.ReadHealth(file))
	}
	return survey
}

func printGPUs(survey gpustate.Survey, asJSON bool) error {
	survey.GPUs = plan.MarkBorrowed(survey.GPUs)
	survey.Waiters = plan.Colleagues(survey.Waiters)
	if survey.Problem != "" {
		tell("%s", survey.Problem)
	}
	if asJSON {
		records := []gpuRecord{}
		for _, g := range survey.GPUs {
			records = append(records, recordOf(g))
		}
		return printJSON(map[string]any{"gpus": records, "waiters": waiterRecords(survey.Waiters)})
	}
	return emit(stdout().GPUs(survey))
}

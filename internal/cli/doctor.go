package cli

import (
	"context"
	"fmt"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/doctor"
	"gpuqueue/internal/text"
	"gpuqueue/internal/usage"
)

func doctorCommand(s *settings) *cobra.Command {
	return s.give(&cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine is fit for gpuqueue",
		Long: `Check bash, the driver, the lock directory, the task file's file system, whether
logging out kills processes, and that PyTorch, TensorFlow and JAX see the one,
then two, idle GPUs that they are given. The exit status is 1 for a problem.`,
		Args: usage.AtMost(0),
		RunE: func(*cobra.Command, []string) error {
			problems := 0
			doctorFor(s).Examine(func(f doctor.Finding) {
				verdict := fmt.Sprintf("%-8s", f.Verdict)
				if f.Verdict == doctor.Wrong {
					problems++
					if stdout().Colour {
						verdict = ansi.Style{}.ForegroundColor(ansi.Red).Styled(verdict)
					}
				}
				fmt.Println(stdout().Hang(fmt.Sprintf("%s %-15s ", verdict, f.Subject), text.Line(f.Detail)))
			})
			if problems > 0 {
				return failf("%s", text.Count(problems, "problem"))
			}
			return nil
		},
	}, fileFlags, gpuFlags, []string{"trust-file", "backend"})
}

func doctorFor(s *settings) doctor.Doctor {
	file, noFile := s.queueFile()
	return doctor.Doctor{
		File:         file,
		NoFile:       noFile,
		Objections:   s.objections(file),
		Slurm:        s.backend == "slurm",
		Machine:      s.Machine,
		GPUNote:      s.inheritedLimit(),
		WithBadCards: func(survey gpustate.Survey) gpustate.Survey { return withBadCards(survey, s.File) },
		OpenMachine:  s.openMachine,
		Acquire: func(ctx context.Context, machine *gpustate.Machine, wish dispatch.Wish) (dispatch.Grant, error) {
			wish.Environ = environ()
			return s.acquire(ctx, machine, wish)
		},
	}
}

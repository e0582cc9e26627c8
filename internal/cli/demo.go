package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/examples"
	"gpuqueue/internal/results"
	"gpuqueue/internal/usage"
)

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Drain the example files on pretend GPUs",
		Long:  "Drain a copy of the example task files through the real code, on four pretend\nGPUs. It touches nothing of yours.",
		Args:  usage.AtMost(0),
		RunE: func(*cobra.Command, []string) error {
			dir, err := os.MkdirTemp("", "gpuqueue-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			if err := os.CopyFS(dir, examples.Files); err != nil {
				return err
			}
			ctx, stop := interrupted()
			defer stop()
			for _, name := range []string{"tasks.txt", "tasks.yaml"} {
				if err := demonstrate(ctx, dir, name); err != nil {
					return err
				}
			}
			if err := demonstrateResults(filepath.Join(dir, "tasks.yaml")); err != nil {
				return err
			}
			fmt.Println("\nTo run your own tasks, leave `gpuqueue` in tmux and type:\n  echo \"python train.py\" >> ~/task_queue.txt")
			return nil
		},
	}
}

func demonstrateResults(file string) error {
	source := results.Source{Client: dispatch.Client{File: file}}
	for _, step := range []struct {
		flags   string
		options results.Options
	}{
		{"--sort -val_acc", results.Options{Sort: "-val_acc"}},
		{"--mean-over seed", results.Options{MeanOver: []string{"seed"}}},
	} {
		table, err := source.Table(dispatch.Selection{Tasks: []string{"sweep"}}, step.options)
		if err != nil {
			return err
		}
		fmt.Printf("\n== gpuqueue results sweep %s\n%s", step.flags, stdout().Results(table))
	}
	return nil
}

func demonstrate(ctx context.Context, dir, name string) error {
	file := filepath.Join(dir, name)
	show := func(title string) error {
		content, err := os.ReadFile(file)
		fmt.Printf("\n== %s\n%s", title, content)
		return err
	}
	if err := errors.Join(os.Chmod(file, 0o600), show(name)); err != nil {
		return err
	}
	fmt.Printf("\n== gpuqueue --file %s --simulate 4 --max-per-user 3 --exit-when-empty\n", name)
	config := newSettings().Config
	config.File = file
	config.Dir = dir
	config.Environ = environ()
	config.Log = newLog(os.Stderr)
	config.Machine.Simulate = 4
	config.Limits.MaxPerUser = 3
	config.ExitWhenEmpty = true
	runner, err := dispatch.Open(config)
	if err != nil {
		return err
	}
	well, err := runner.Run(ctx)
	if err := errors.Join(err, runner.Close()); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return exit{status: 130}
	}
	status, err := dispatch.Client{File: file}.Status(dispatch.Selection{}, dispatch.View{})
	if err != nil {
		return err
	}
	fmt.Println("\n== gpuqueue status")
	status.File = name
	fmt.Print(stdout().Status(status, dispatch.View{}, time.Now()))
	if !well {
		return failf("a task of the demo did not succeed; `gpuqueue doctor` may say why")
	}
	return show("what is left of " + name)
}

package dispatch_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
)

// A program that opens a Runner calls proc.Main first thing in main.
func ExampleRunner() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "tasks.txt")
	_ = os.WriteFile(file, []byte("echo training #gq name=train\nexit 3 #gq after=train\necho never #gq after=prev\n"), 0o600)

	runner, err := dispatch.Open(dispatch.Config{
		File: file, Dir: dir, Environ: os.Environ(), DefaultGPUs: 1, ExitWhenEmpty: true,
		Machine: gpustate.Config{Simulate: 2, MaxLoad: 0.1, MaxMemory: 0.1},
	})
	if err != nil {
		log.Fatal(err)
	}
	well, err := runner.Run(context.Background())
	runner.Close()
	fmt.Println(well, err)

	status, _ := dispatch.Client{File: file}.Status(dispatch.Selection{}, dispatch.View{})
	for _, task := range status.Tasks {
		fmt.Println(*task.ID, task.State, task.Command)
	}
	// Output:
	// false <nil>
	// 1 done echo training
	// 2 failed exit 3
	// 3 skipped echo never
}

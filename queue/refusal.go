package queue

import (
	"errors"
	"fmt"
	"path/filepath"

	"gpuqueue/internal/appender"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/taskfile"
)

// This file refuses what is no task file: one that is too large, and a script.

// A Refusal is a reason not to run a file at all, as against a fault in its text.
type Refusal struct{ cause string }

func (r *Refusal) Error() string { return r.cause }

func refuse(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }

func tooLarge(path string) error { return refuse("%s %v", path, appender.ErrTooLarge) }

// asRefusal marks the errors which say that a file is no task file.
func asRefusal(err error) error {
	if errors.Is(err, appender.ErrTooLarge) || errors.Is(err, appender.ErrScript) {
		return refuse("%v", err)
	}
	return err
}

// readText reads a whole task file, within the limit.
func readText(path string) (string, error) {
	text, err := appender.ReadText(path)
	return text, asRefusal(err)
}

func refuseScript(path string) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	return scriptRefusal(path, text)
}

// scriptRefusal objects to a file that was written for another program.
func scriptRefusal(path, text string) error {
	if taskfile.IsSweep(text) {
		return refuse("%s is a W&B sweep file, not a task file.\n"+
			"  To run the sweep:  wandb sweep %s, then gpuqueue add -- wandb agent SWEEP_ID, once for each GPU\n"+
			"  To do without W&B, write its parameters as a matrix in a task file", path, shell.Word(path))
	}
	if taskfile.IsYAML(path) || !taskfile.IsScript(filepath.Base(path), text) {
		return nil
	}
	return refuse("%[1]s is a script, written to run in order, while the lines of a task file run side by side.\n"+
		"  To run it whole, as one task:        gpuqueue add -- bash %[2]s\n"+
		"  To run its statements side by side:  gpuqueue --file %[2]s --split", path, shell.Word(path))
}

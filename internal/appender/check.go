package appender

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"gpuqueue/internal/document"
	"gpuqueue/internal/nfs"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/taskfile"
)

// These errors mean that a file is no task file. They go on from its path.
var (
	ErrTooLarge = fmt.Errorf("is larger than the limit of %d MiB; split it into several files", taskfile.MaxFileBytes>>20)
	ErrScript   = errors.New("is a script, which gpuqueue does not change; add the task to another file")
)

// ReadText reads a whole task file, within the limit.
func ReadText(path string) (string, error) {
	nfs.Refresh(path)
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var data bytes.Buffer
	if info, err := file.Stat(); err == nil && info.Size() > taskfile.MaxFileBytes {
		return "", fmt.Errorf("%s %w", path, ErrTooLarge)
	} else if err == nil {
		data.Grow(int(info.Size()) + bytes.MinRead)
	}
	_, err = data.ReadFrom(io.LimitReader(file, taskfile.MaxFileBytes+1))
	if data.Len() > taskfile.MaxFileBytes {
		return "", fmt.Errorf("%s %w", path, ErrTooLarge)
	}
	return document.Decode(data.Bytes(), document.ParserFor(taskfile.IsYAML(path))), err
}

// Check reads all of a file, and objects unless an entry would be a task of its own at its end.
func Check(path string, entry taskfile.Entry) error {
	text, err := ReadText(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	yaml := taskfile.IsYAML(path)
	if taskfile.IsSweep(text) || !yaml && taskfile.IsScript(filepath.Base(path), text) {
		return fmt.Errorf("%s %w", path, ErrScript)
	}

	chunks, err := document.ParserFor(yaml)(text+entry.Text, taskfile.Config{Dir: "."})
	if syntax, ok := errors.AsType[*taskfile.SyntaxError](err); ok {
		return fmt.Errorf("%s:%d: %w", path, syntax.Line, err)
	}
	if err != nil {
		return err
	}
	last := chunks[len(chunks)-1]
	if strings.TrimSpace(last.Text) != strings.TrimSpace(entry.Text) || len(last.Tasks) == 0 {
		return fmt.Errorf("%s ends in something unfinished, which would swallow the new task; `gpuqueue check %s` shows it", path, shell.Word(path))
	}
	if problem := last.Tasks[len(last.Tasks)-1].Problem; problem != "" {
		return errors.New(problem)
	}
	return nil
}

// Package editor opens the user's editor: on a task file, or on the commands of tasks.
package editor

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"

	"gpuqueue/dispatch"
	"gpuqueue/queue"
)

// TaskFile lets the user edit a queue's file.
func TaskFile(client dispatch.Client) error {
	// A queue that cannot be opened can still be edited, which may be how to mend it.
	if merging, _ := client.PrepareEdit(); merging {
		return editCopy(client)
	}
	return runEditor(client.File)
}

// editCopy is for a file that no runner watches: a save in place would wipe out
// what was appended meanwhile, while a file that is replaced is still read.
func editCopy(client dispatch.Client) error {
	at, err := queue.Locate(client.File)
	if err != nil {
		return err
	}
	before, err := os.ReadFile(at.Path)
	info, statErr := os.Stat(at.Path)
	dir, dirErr := os.MkdirTemp(at.State, "edit")
	if err := errors.Join(err, statErr, dirErr); err != nil {
		return err
	}
	defer os.Remove(dir)
	draft := filepath.Join(dir, filepath.Base(at.Path))
	if err := os.WriteFile(draft, before, 0o600); err != nil {
		return err
	}
	err = runEditor(draft)
	if after, _ := os.ReadFile(draft); bytes.Equal(before, after) {
		return errors.Join(err, os.Remove(draft))
	}
	if err == nil {
		err = errors.Join(os.Chmod(draft, info.Mode().Perm()), os.Rename(draft, at.Path))
	}
	if err != nil {
		return fmt.Errorf("%w; your text is kept in %s", err, draft)
	}
	_, err = client.PrepareEdit()
	return err
}

func runEditor(path string) error {
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")
	// The setting may hold flags, so a shell reads it. The path stays an argument.
	cmd := exec.Command("sh", "-c", editor+` "$1"`, "sh", path)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt) // Ctrl-C is the editor's
	defer signal.Stop(interrupts)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w; set EDITOR to your editor", editor, err)
	}
	return nil
}

// Commands lets the user change the commands of tasks. One whose command they delete is left out.
func Commands(tasks []dispatch.TaskStatus) (map[int64]string, error) {
	dir, err := os.MkdirTemp("", "gpuqueue-retry-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	const heading = "#### task "
	var text bytes.Buffer
	text.WriteString("# Change the commands, and keep the lines that start with ####.\n")
	for _, t := range tasks {
		fmt.Fprintf(&text, "%s%d\n%s\n", heading, *t.ID, t.Command)
	}
	path := filepath.Join(dir, "commands.sh")
	if err := os.WriteFile(path, text.Bytes(), 0o600); err != nil {
		return nil, err
	}
	if err := runEditor(path); err != nil {
		return nil, err
	}
	edited, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	sections := bytes.Split(append([]byte("\n"), edited...), []byte("\n"+heading))[1:]
	if len(sections) == 0 && len(tasks) == 1 {
		sections = [][]byte{fmt.Appendf(nil, "%d\n%s", *tasks[0].ID, edited)}
	}
	commands := map[int64]string{}
	for _, section := range sections {
		var id int64
		first, command, _ := bytes.Cut(section, []byte("\n"))
		if _, err := fmt.Sscan(string(first), &id); err == nil && len(bytes.TrimSpace(command)) > 0 {
			commands[id] = string(bytes.TrimSpace(command))
		}
	}
	return commands, nil
}

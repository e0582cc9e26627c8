package cli

import (
	"github.com/spf13/cobra"

	"gpuqueue/internal/editor"
	"gpuqueue/internal/usage"
)

func editCommand(s *settings) *cobra.Command {
	return s.give(&cobra.Command{
		Use:   "edit",
		Short: "Open the task file in your editor",
		Long: `Open the task file in $VISUAL or $EDITOR, and report any invalid task after.
Take your time: lines that start meanwhile do not come back when you save, and
lines that are appended stay. Keep the first line, which makes that possible.`,
		Args: usage.AtMost(0),
		RunE: func(*cobra.Command, []string) error {
			client, err := s.client()
			if err != nil {
				return err
			}
			s.File = client.File
			s.Split = true
			err = editor.TaskFile(client)
			if err != nil || absent(client.File) { // the user may have left a new file unsaved
				return err
			}
			_, err = s.check()
			return err
		},
	}, fileFlags)
}

package cli

import (
	"encoding/json"
	"os"

	"gpuqueue/internal/screen"
)

// stdout is where a command's data goes.
func stdout() screen.Screen { return screen.Of(os.Stdout) }

func isTerminal(f *os.File) bool { return screen.Of(f).IsTerminal() }

// emit writes a command's data to stdout.
func emit(data string) error {
	_, err := os.Stdout.WriteString(data)
	return err
}

func printJSON(value any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	out.SetIndent("", "  ")
	return out.Encode(value)
}

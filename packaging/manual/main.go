// Manual writes gpuqueue's man pages into the directory given.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"gpuqueue/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual DIR")
	}
	root := cli.Command()
	root.DisableAutoGenTag = true
	for _, c := range append([]*cobra.Command{root}, root.Commands()...) {
		c.Long = fenceExamples(c.Long)
	}
	if err := doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "gpuqueue", Manual: "gpuqueue manual"}, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// fenceExamples keeps the lines of indented paragraphs apart, and angle
// brackets visible: the help is read as Markdown.
func fenceExamples(help string) string {
	paragraphs := strings.Split(help, "\n\n")
	for i, p := range paragraphs {
		if strings.HasPrefix(p, "  ") {
			paragraphs[i] = "```\n" + p + "\n```"
		} else {
			paragraphs[i] = strings.NewReplacer("<", `\<`, "*", `\*`).Replace(p)
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

package queue

import "testing"

func TestSuggestedCommandsQuoteTheFile(t *testing.T) {
	script := newQueue(t, "my list.txt", "#!/bin/bash\na\nb\n")
	err := script.open()
	script.fails(err, "gpuqueue add -- bash '"+script.path+"'\n")
	script.fails(err, "gpuqueue --file '"+script.path+"' --split")

	unfinished := newQueue(t, "my list.txt", "if true; then\n")
	_, err = Add(unfinished.path, []string{"b"}, nil)
	unfinished.fails(err, "`gpuqueue check '"+unfinished.path+"'`")
}

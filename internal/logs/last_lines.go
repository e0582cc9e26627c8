package logs

import "gpuqueue/internal/text"

// StartOfLast returns the offset of a log's last n lines. It is 0 if n is, or if the log cannot be read.
func StartOfLast(path string, n int) int64 {
	f, size, err := text.OpenLog(path)
	if err != nil {
		return 0
	}
	defer f.Close()
	block := make([]byte, 64<<10)
	for end := size - 1; end > 0 && n > 0; { // a final newline starts no line
		start := max(0, end-int64(len(block)))
		read, _ := f.ReadAt(block[:end-start], start) // whoever prints the log meets the same fault
		for i := read - 1; i >= 0; i-- {
			if block[i] == '\n' {
				n--
				if n == 0 {
					return start + int64(i) + 1
				}
			}
		}
		end = start
	}
	return 0
}

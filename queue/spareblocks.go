package queue

import (
	"os"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/taskfile"
)

// This file tells an append from a save in place that only adds lines at the end.
//
// Both leave the same bytes. Yet they must be told apart, because the editor's next
// save may change the lines that its last one added, and must keep appended ones.
// The difference is that a save truncates the file first. So each rewrite gets a few
// disk blocks far past its end, which do not count towards its size. An append leaves
// them alone and truncating frees them, which shows in the file's count of blocks.

const spareBytes = 64 << 10

// addSpareBlocks allocates the blocks, beyond where any task file can end.
func addSpareBlocks(file *os.File) {
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 2*taskfile.MaxFileBytes, spareBytes) // where it fails, such a save counts as an append
}

// slack is the space that a file takes beyond its size. Rounding explains up to usualSlack.
func slack(info os.FileInfo) int64 { return stat(info).Blocks*512 - info.Size() }

const usualSlack = 8 << 10

func hasSpareBlocks(info os.FileInfo) bool {
	return slack(info) >= spareBytes && slack(info) < spareBytes+usualSlack
}

func lostSpareBlocks(info os.FileInfo) bool { return slack(info) >= 0 && slack(info) < usualSlack }

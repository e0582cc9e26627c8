package aside

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// KeepThreads makes n threads ahead of need, or fewer under a low `ulimit -u`.
//
// Go makes a thread whenever a call blocks and none is idle, and dies if it
// cannot, as when some task has used up the user's processes. But it never ends
// an idle thread, so those that were once in use together are there for good.
func KeepThreads(n int) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) == nil {
		n = int(min(uint64(n), limit.Cur/5))
	}

	var holding, ended sync.WaitGroup
	holding.Add(n)
	for range n {
		ended.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			holding.Done()
			holding.Wait()
		})
	}
	ended.Wait()
}

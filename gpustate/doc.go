// Package gpustate reads a machine's NVIDIA GPUs, judges which are idle, and
// lets users claim them with no service between them.
//
// # The lock directory, format 1
//
// Users meet in one directory of mode 1777. It holds three kinds of file:
//
//	UUID.TOKEN.claim  a task holds that GPU
//	TOKEN.wait        a place in line
//	UUID.UID.last     a second name for that user's latest claim on that GPU
//
// A claim or a place counts while it is a regular file under an open file
// description write lock, which the kernel drops with the last process that has
// it open and which a mere reader cannot take. It belongs to the file's owner.
// Everything else in the directory is passed over, and no link is followed.
//
// To claim, create a file for each GPU, lock it, write one JSON object, and make
// it readable. Then read the directory, and withdraw if a rival has the GPU or
// the user's cap is passed. Of two who race, the later to post sees the earlier,
// so at most one stays, and nobody waits on a lock. A claim whose "v" is newer,
// or whose content cannot be understood, holds its GPU alone. A reader passes
// over the fields that it does not know, as the first release does over "loan".
//
// To end a claim, unlock and unlink it. That sets the change time of the .last
// name, from which everyone can tell that the GPU's load and memory are what a
// task left behind, even if they never saw its claim. Each user removes their
// own dead files.
//
// A place in line is renewed by writing to it, and lapses after five seconds.
//
// Claims are cooperation: they stop nobody who starts work by hand.
package gpustate

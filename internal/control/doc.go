// Package control says who owns a queue, and how a command reaches them.
//
// # The owner
//
// One process at a time has a queue open: its runner or, with no runner up, a
// command that visits as a guest. The owner holds a lock on a file in the state
// directory, into which a runner writes its [Card].
//
// A lock is not enough on a shared file system. NFS frees the locks of a host
// that is cut off, and that host's process goes on, once it is back, from the
// very call in which it hung. So the owner also holds the permit: one empty file
// whose name says who owns the queue and whether they are writing.
//
//	permit.idle.ID.HOST  <->  permit.writing.ID.HOST
//
// The owner renames it before it writes and afterwards. A new owner renames an
// idle permit to a name of its own. The server does each rename, whatever a client
// has cached, so only one of two can win: an owner that was replaced while idle
// cannot begin to write, and one that was cut off while it wrote is not replaced,
// unless the user says that its host is gone.
//
// # Commands
//
// A request and its reply are one JSON value each. On the runner's host they go
// over a Unix socket. From anywhere else they are two files in the state
// directory's requests/, so no port and no ssh is needed. Either way a request is
// carried out at most once, and a command that gives up knows whether it was taken.
package control

package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// An order is an attempt on its way to a supervisor, which is always the same
// build as its Pool. The message holds only descriptors: a file in memory, the
// record and the claims. So sending never blocks, whatever the script's size.
//
// The file in memory has the Spec's fields, each ended by NUL, then the script.
// Its offset is left at the script, for bash to read.
type order struct {
	Spec           // without Script
	script, record *os.File
	beginBy        time.Duration // see Spec.beginBy
}

// awaitsStart is the beginBy of an order that is only expected. The true one follows with Start.
const awaitsStart time.Duration = -1

const maxClaims = 251 // a message carries 253 descriptors

// check refuses what neither an order nor bash can carry.
func (s Spec) check() error {
	hasNUL := func(s string) bool { return strings.IndexByte(s, 0) >= 0 }
	switch {
	case slices.ContainsFunc([]string{s.Script, s.Dir, s.Log, s.ErrLog}, hasNUL) || slices.ContainsFunc(s.Env, hasNUL) || slices.ContainsFunc(s.Argv, hasNUL):
		return errors.New("its command, a variable or a path holds a NUL byte; remove it")
	case len(s.Claims) > maxClaims:
		return fmt.Errorf("it has %d claims; the most is %d", len(s.Claims), maxClaims)
	}
	return nil
}

func sendOrder(socket int, s Spec, record *os.File, beginBy time.Duration) error {
	fields := make([]string, 0, 9+len(s.Claims))
	for _, n := range []int64{int64(beginBy), int64(s.Limit), int64(s.Grace), int64(len(s.Markers)), int64(len(s.Argv))} {
		fields = append(fields, strconv.FormatInt(n, 10))
	}
	fields = append(fields, record.Name(), s.Dir, s.Log, s.ErrLog)
	fds := []int{0, int(record.Fd())}
	for _, c := range s.Claims {
		fields = append(fields, c.Name())
		fds = append(fds, int(c.Fd()))
	}
	data := strings.Join(slices.Concat(fields, s.Markers, s.Argv, s.Env, []string{s.Script}), "\x00")

	var err error
	fds[0], err = unix.MemfdCreate("task", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fds[0]), "the script")
	defer file.Close()
	if _, err := file.WriteString(data); err != nil {
		return err
	}
	if _, err := file.Seek(-int64(len(s.Script)), io.SeekEnd); err != nil {
		return err
	}
	return os.NewSyscallError("sendmsg", unix.Sendmsg(socket, []byte{0}, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT))
}

// receiveOrder waits for an order. After an error the process must exit, which closes what has arrived.
func receiveOrder(socket int) (order, error) {
	var one [1]byte
	control := make([]byte, unix.CmsgSpace(4*(2+maxClaims)))
	_, n, flags, _, err := unix.Recvmsg(socket, one[:], control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return order{}, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 || flags&unix.MSG_CTRUNC != 0 {
		return order{}, io.EOF
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return order{}, err
	}
	o := order{script: os.NewFile(uintptr(fds[0]), "the script")}
	size, err := o.script.Seek(0, io.SeekCurrent)
	if err != nil {
		return order{}, err
	}
	data := make([]byte, size-1)
	if _, err := o.script.ReadAt(data, 0); err != nil {
		return order{}, err
	}

	fields := strings.Split(string(data), "\x00")
	next := func() string {
		field := fields[0]
		fields = fields[1:]
		return field
	}
	number := func() int64 {
		n, _ := strconv.ParseInt(next(), 10, 64) // sendOrder wrote it
		return n
	}
	o.beginBy = time.Duration(number())
	o.Limit = time.Duration(number())
	o.Grace = time.Duration(number())
	markers := number()
	args := number()
	o.record = os.NewFile(uintptr(fds[1]), next())
	o.Dir = next()
	o.Log = next()
	o.ErrLog = next()
	for _, fd := range fds[2:] {
		o.Claims = append(o.Claims, os.NewFile(uintptr(fd), next()))
	}
	o.Markers = fields[:markers]
	o.Argv = fields[markers : markers+args]
	o.Env = fields[markers+args:]
	return o, nil
}

package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// On the socket, the runner first sends one byte to say that it is free. The command
// sends its request only then, so one that gives up before has asked for nothing.

var errNoSocket = errors.New("the runner's socket is out of reach")

func sendBySocket(card Card, call Call, deadline time.Time) error {
	conn, err := net.Dial("unix", card.Socket)
	if err != nil {
		return errNoSocket
	}
	defer conn.Close()

	if !sameUser(conn) {
		return errNoSocket
	}
	_ = conn.SetDeadline(deadline) // it fails only on a closed socket, as the read then does
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return errNotTaken
	}

	_ = conn.SetDeadline(time.Now().Add(replyPatience))
	err = json.NewEncoder(conn).Encode(call.Request)
	if err == nil {
		err = json.NewDecoder(conn).Decode(call.Reply)
	}
	if err != nil {
		return fmt.Errorf("%w (%w)", errNoReply, err)
	}
	return nil
}

func (s *Server) serveSocket() {
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors, for now
			continue
		}
		go s.converse(conn)
	}
}

func (s *Server) converse(conn net.Conn) {
	defer conn.Close()

	if !sameUser(conn) || !s.handler.Ready() {
		return
	}
	if _, err := conn.Write([]byte{'\n'}); err != nil {
		return
	}
	var request json.RawMessage
	if json.NewDecoder(conn).Decode(&request) != nil {
		return
	}
	s.reply(request, func(reply Reply) {
		_ = conn.SetWriteDeadline(time.Now().Add(30 * time.Second)) // on failure the command reports it
		_ = encode(conn, reply)
	})
}

// sameUser reports whether the other end of a socket is this user: anyone can reach an abstract socket.
func sameUser(conn net.Conn) bool {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return false
	}
	same := false
	err = raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		same = err == nil && int(peer.Uid) == os.Geteuid()
	})
	return err == nil && same
}

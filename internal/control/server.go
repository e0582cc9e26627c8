package control

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"os"
	"sync"
)

// A Handler is a runner, as commands see it. Its methods are called from several goroutines.
type Handler interface {
	// Ready returns once the runner is free to take a request, and false if it has ended.
	Ready() bool
	// Answer carries out a request. It returns nil if the request should be sent again.
	Answer(request json.RawMessage) Reply
}

// A Server passes the requests of commands to a runner.
type Server struct {
	Card Card

	queue    Queue
	handler  Handler
	listener net.Listener
	closed   chan struct{}
	replying sync.RWMutex // Close waits for it, so that the reply to a last cancel gets out
}

// Listen readies a server. Requests wait until Serve is called.
func (q Queue) Listen(handler Handler) (*Server, error) {
	// An abstract socket needs no file, so it works on a full disk and on any file system.
	card := Card{Host: thisHost(), PID: os.Getpid(), Socket: "@gpuqueue-" + rand.Text(), Mail: true}
	listener, err := net.Listen("unix", card.Socket)
	if err != nil {
		return nil, err
	}
	return &Server{Card: card, queue: q, handler: handler, listener: listener, closed: make(chan struct{})}, nil
}

// Serve starts to take requests, in the background. The caller must own the queue.
func (s *Server) Serve() {
	_ = os.Mkdir(s.queue.path(mailFolder), 0o700) // a command makes it too
	go s.serveSocket()
	go s.serveMail()
}

// reply carries out a request, and passes the reply to deliver.
func (s *Server) reply(request json.RawMessage, deliver func(Reply)) {
	s.replying.RLock()
	defer s.replying.RUnlock()

	reply := s.handler.Answer(request)
	if reply == nil {
		reply = &Outcome{Error: runnerEnding}
	}
	deliver(reply)
}

// encode writes a reply as JSON. One that may be long has its own way to do so.
func encode(w io.Writer, reply Reply) error {
	if long, ok := reply.(interface{ Encode(io.Writer) error }); ok {
		return long.Encode(w)
	}
	return json.NewEncoder(w).Encode(reply)
}

// Close stops taking requests, and waits for the replies that are on their way.
func (s *Server) Close() {
	close(s.closed)
	s.listener.Close()
	s.replying.Lock()
	defer s.replying.Unlock()
}

// Package web serves HTTP at an address as a user gives it: on loopback, unless it names a host.
package web

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A Server answers requests in the background until it is closed.
type Server struct {
	listener net.Listener
	http     *http.Server
}

// Serve starts a server at addr, which is PORT, :PORT or HOST:PORT.
func Serve(addr string, handler http.Handler) (*Server, error) {
	address, err := complete(addr)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address", err)
	}

	// Any account of the machine can connect, so no request may hold much, or for long.
	s := &Server{listener, &http.Server{
		Handler:        handler,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       log.New(io.Discard, "", 0),
	}}
	go s.http.Serve(listener) //nolint:errcheck // it retries what may pass, and otherwise ends only with Close
	return s, nil
}

// Addr is where the server listens, with the port that the system chose for port 0.
func (s *Server) Addr() *net.TCPAddr { return s.listener.Addr().(*net.TCPAddr) }

// Close ends the server and its connections.
func (s *Server) Close() error {
	defer s.listener.Close() // which the server may not have taken over yet
	return s.http.Close()
}

func complete(addr string) (string, error) {
	full := addr
	if !strings.Contains(addr, ":") {
		full = ":" + addr
	}
	host, port, err := net.SplitHostPort(full)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", fmt.Errorf("%q is not an address; give a port, such as 19400, or HOST:PORT", addr)
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

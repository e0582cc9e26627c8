package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"

	"gpuqueue/internal/text"
)

// A service is one URL's destination, with what it takes.
type service struct {
	name    string
	size    int           // of a message, in bytes
	gap     time.Duration // between requests
	daily   int           // requests in a day; 0 if not limited
	timeout time.Duration
	markup  markup
	titled  bool         // it shows a title apart from the body
	params  types.Params // overrule the URL's

	post  func(context.Context, message) error // its errors hold no secret
	calls chan struct{}                        // bounds the calls of post that hang
}

type markup uint8

const (
	noMarkup markup = iota
	markdown
	slackMarkup
)

// serviceNamed returns a service with its limits and markup. Only those that differ from the usual are listed.
func serviceNamed(name string) *service {
	s := &service{name: name, size: 4000, gap: 5 * time.Second, timeout: 30 * time.Second, params: types.Params{}, calls: make(chan struct{}, 8)}
	switch name {
	case "pushplus":
		s.size = 10000
		s.gap = 16 * time.Second
		s.daily = 200
		s.titled = true
	case "ntfy":
		s.daily = 250
		s.titled = true
	case "discord":
		// shoutrrr obeys a 429 for up to five minutes, and would send a request per ten lines.
		s.size = 1900
		s.timeout = 6 * time.Minute
		s.markup = markdown
		s.params["splitlines"] = "no"
	case "wecom", "notifiarr":
		s.size = 2000
	case "telegram":
		s.params["parsemode"] = "None"
	case "slack":
		s.markup = slackMarkup
	case "mattermost", "rocketchat", "teams", "zulip", "googlechat", "hangouts":
		s.markup = markdown
	case "pushover":
		s.size = 1000
		s.titled = true
	case "pagerduty":
		s.size = 1000
	case "bark":
		s.size = 2000
		s.titled = true
	case "gotify", "pushbullet":
		s.titled = true
	case "smtp":
		s.titled = true
		s.params["usehtml"] = "no"
	}
	return s
}

// newService checks a URL. No error quotes it, or passes on one that does.
func newService(address string) (*service, error) {
	scheme, _, found := strings.Cut(address, "://")
	if !found {
		return nil, errors.New("it does not start with a service; write pushplus://TOKEN, ntfy://ntfy.sh/TOPIC or another of shoutrrr's URLs")
	}
	name, _, _ := strings.Cut(strings.ToLower(scheme), "+")
	known := append(new(router.ServiceRouter).ListServices(), "pushplus")
	slices.Sort(known)
	switch {
	case name == "http" || name == "https":
		return nil, fmt.Errorf("a web address names no service; write generic+%s://... to post to it as it is", name)
	case !slices.Contains(known, name):
		return nil, errors.New("its service is unknown" + cmp.Or(text.Suggest(name, known), "; use one of "+strings.Join(known, ", ")))
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("it is not a well-formed %s URL; percent-encode any special characters in it", name)
	}
	s := serviceNamed(name)
	if name == "pushplus" {
		s.post, err = pushPlus(u)
	} else {
		s.post, err = shoutrrr(s, u)
	}
	return s, err
}

func shoutrrr(s *service, u *url.URL) (func(context.Context, message) error, error) {
	for key := range u.Query() {
		if strings.EqualFold(key, "title") || strings.EqualFold(key, "subject") {
			s.titled = false // the user's stays
		}
	}
	// A client is not safe for two calls at once, so a call that hangs keeps its own.
	idle := make(chan types.Service, cap(s.calls))
	// Matrix logs in as its client is made, which must not hold up the runner's start.
	if s.name != "matrix" {
		client, err := locate(u)
		if err != nil || u.Host == "" && s.name != "logger" {
			return nil, fmt.Errorf("it lacks a part or has an unknown one; see shoutrrr's documentation for the form of %s URLs", s.name)
		}
		idle <- client
	}
	return func(_ context.Context, m message) (err error) {
		defer func() { err = redact(err, u) }()
		defer survive(&err)
		var client types.Service
		select {
		case client = <-idle:
		default:
			client, err = locate(u)
			if err != nil {
				return err
			}
		}
		params := maps.Clone(s.params)
		if s.titled {
			params.SetTitle(m.title)
		}
		err = client.Send(m.body, &params)
		idle <- client
		return err
	}, nil
}

func locate(u *url.URL) (client types.Service, err error) {
	defer survive(&err)
	return new(router.ServiceRouter).Locate(u.String())
}

// survive keeps a service's panic over an odd URL or reply from ending the runner.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

// redact drops each word of err that holds a URL or any part of u. Services keep
// their secret in any part, and cut, join and re-encode it on the way to a request.
func redact(err error, u *url.URL) error {
	if err == nil {
		return nil
	}
	_, rest, _ := strings.Cut(u.String(), "://")
	decoded, _ := url.PathUnescape(rest)
	secrets := strings.FieldsFunc(strings.ToLower(rest+" "+decoded), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	secrets = slices.DeleteFunc(secrets, func(s string) bool { return len(s) < 3 })
	secrets = append(secrets, "://")
	words := strings.Fields(err.Error())
	for i, word := range words {
		if slices.ContainsFunc(secrets, func(s string) bool { return strings.Contains(strings.ToLower(word), s) }) {
			words[i] = "***"
		}
	}
	return errors.New(text.Clip(text.Line(strings.Join(words, " ")), 300))
}

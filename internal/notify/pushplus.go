package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// pushPlus reads pushplus://TOKEN, or pushplus://TOKEN@HOST[?disabletls=yes] for a relay.
func pushPlus(u *url.URL) (func(context.Context, message) error, error) {
	token := u.Host
	endpoint := url.URL{Scheme: "https", Host: "www.pushplus.plus", Path: "/send"}
	query := u.RawQuery
	if u.User != nil {
		token = u.User.Username()
		endpoint.Host = u.Host
		if query == "disabletls=yes" {
			endpoint.Scheme = "http"
			query = ""
		}
	}
	lacksPart := token == "" || endpoint.Host == ""
	hasExtraPart := query != "" || len(u.Path) > 1
	if lacksPart || hasExtraPart {
		return nil, errors.New("write it as pushplus://TOKEN, or pushplus://TOKEN@HOST for a relay")
	}
	return func(ctx context.Context, m message) error {
		reply, err := postPushPlus(ctx, endpoint.String(), token, m)
		if err == nil {
			err = reply.verdict(time.Now())
		}
		if _, ours := errors.AsType[*refusal](err); ours {
			return err
		}
		return redact(err, u)
	}, nil
}

type pushPlusReply struct {
	Code int    `json:"code"`
	Msg  string `json:"msg"`
}

func postPushPlus(ctx context.Context, endpoint, token string, m message) (reply pushPlusReply, err error) {
	body, err := json.Marshal(map[string]string{"token": token, "title": m.title, "content": m.body, "template": "txt"})
	if err != nil {
		return reply, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&reply) != nil || reply.Code == 0 {
		return reply, fmt.Errorf("the reply (%s) holds no verdict", response.Status)
	}
	return reply, nil
}

// verdict goes by the code in the body, since a refusal too comes with HTTP status 200.
func (r pushPlusReply) verdict(now time.Time) error {
	switch r.Code {
	case 200:
		return nil
	case 900:
		const day, china = 24 * time.Hour, 8 * time.Hour
		midnight := now.Add(china).Truncate(day).Add(day - china)
		return &refusal{"the account is stopped (code 900), which can last up to 7 days; notifications wait, and the next try is on " + midnight.Format("Jan 2 15:04"), midnight}
	case 903:
		return &refusal{why: "the token is wrong (code 903), so nothing more is sent; correct it and restart gpuqueue"}
	case 905:
		return &refusal{why: "the account lacks real-name verification (code 905), so nothing more is sent; verify it and restart gpuqueue"}
	}
	return fmt.Errorf("code %d: %s", r.Code, r.Msg)
}

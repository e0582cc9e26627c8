package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"syscall"
)

// A browser is a headless Chromium, driven over WebDriver.
type browser struct {
	u       user
	session string // its address
}

// direct is a client that no proxy setting redirects.
var direct = &http.Client{Transport: &http.Transport{}}

// browser starts one with a screen of this width.
func (u user) browser(width int) browser {
	u.t.Helper()
	if _, err := exec.LookPath("chromedriver"); err != nil {
		u.t.Skip("needs Debian's chromium and chromium-driver")
	}
	port := u.startDriver()

	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--no-first-run", "--no-proxy-server",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + u.path("chromium"),
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // without it, Chromium does not start as root
	}
	options := object{"args": flags, "mobileEmulation": object{"deviceMetrics": object{"width": width, "height": 800, "touch": false}}}

	b := browser{u, "http://127.0.0.1:" + port + "/session"}
	var created struct{ SessionID string }
	b.post("", object{"capabilities": object{"alwaysMatch": object{"goog:chromeOptions": options}}}, &created)
	b.session += "/" + created.SessionID
	u.t.Cleanup(func() { u.request("DELETE", b.session, nil) })
	return b
}

// startDriver starts chromedriver, and returns its port. The driver takes a port that is free
// for one kind of address and exits if that is taken for the other, so it is then started again.
func (u user) startDriver() (port string) {
	u.t.Helper()
	for range 3 {
		var said transcript
		driver := exec.Command("chromedriver", "--port=0")
		driver.Stdout = &said
		driver.Env = append(os.Environ(), "HOME="+u.Home)
		driver.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		u.must(driver.Start())
		u.t.Cleanup(func() {
			_ = syscall.Kill(-driver.Process.Pid, syscall.SIGKILL) // it may have ended
			_ = driver.Wait()                                      // it was killed
		})
		port = u.awaitMatch("chromedriver's port", `successfully on port (\d+)|port not available`, &said)[1]
		if port != "" {
			return port
		}
	}
	u.t.Fatal("chromedriver found no free port in three tries")
	return ""
}

type object = map[string]any

func (u user) awaitMatch(what, pattern string, said *transcript) (match []string) {
	u.t.Helper()
	u.Until(what, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(said.String())
		return match != nil
	})
	return match
}

func (u user) request(method, address string, body []byte) (status int, answer string) {
	u.t.Helper()
	request, err := http.NewRequest(method, address, bytes.NewReader(body))
	u.must(err)
	response, err := direct.Do(request)
	u.must(err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	u.must(err)
	return response.StatusCode, string(data)
}

func (b browser) post(path string, body object, value any) {
	b.u.t.Helper()
	data, err := json.Marshal(body)
	b.u.must(err)
	status, answer := b.u.request("POST", b.session+path, data)
	if status != http.StatusOK {
		b.u.t.Fatalf("WebDriver's %s: %.500s", path, answer)
	}
	b.u.must(json.Unmarshal([]byte(answer), &struct{ Value any }{value}))
}

func (b browser) open(address string) { b.post("/url", object{"url": address}, nil) }

// eval returns the value of a JavaScript expression.
func (b browser) eval(expression string, value any, args ...any) {
	b.u.t.Helper()
	b.post("/execute/sync", object{"script": "return " + expression, "args": append([]any{}, args...)}, value)
}

// click clicks inside the page, where it cannot fall between the finding of an element and the page's renewal.
func (b browser) click(selector string) {
	b.u.t.Helper()
	b.eval("document.querySelector(arguments[0]).click()", nil, selector)
}

// texts returns what is shown in the elements that fit a selector.
func (b browser) texts(selector string) (texts []string) {
	b.u.t.Helper()
	b.eval("[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.textContent)", &texts, selector)
	return texts
}

func (b browser) shows(selector string, want ...string) {
	b.u.t.Helper()
	var got []string
	defer func() {
		if b.u.t.Failed() {
			b.u.t.Logf("%s: got %q, want %q", selector, got, want)
		}
	}()
	b.u.Until("the page to show it", func() bool {
		got = b.texts(selector)
		return reflect.DeepEqual(got, want)
	})
}

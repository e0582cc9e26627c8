package e2e

import (
	"net/http"
	"strings"
	"testing"
)

// fit prints two epochs that end with its first argument, and one more line once the file "go" is there.
const fit = `echo "epoch 1 val_acc=1.5"; echo "epoch 2 val_acc=$1"
if [ -n "$2" ]; then until [ -e go ]; do sleep 0.05; done; echo "$2"; exec sleep 600; fi`

func (u user) servePage(args ...string) (page, site string) {
	u.t.Helper()
	server := u.start(append([]string{"report", "--serve", ":0"}, args...)...)
	match := u.awaitMatch("the page's address", `(http://127\.0\.0\.1:\d+)/\S+/\n`, &server.stdout)
	return strings.TrimSpace(match[0]), match[1]
}

func TestThePageInABrowser(t *testing.T) {
	u := newUser(t, 2)
	b := u.browser(390)
	const accuracies = "#results td:last-child"
	const markup = "<img src=x onerror=alert(1)>"
	u.write("fit.sh", fit)
	u.add("#gq each name=sweep", "for a in 9.5 nan 10.5; do sh fit.sh $a; done")
	u.start()
	u.await(3, "done 0", "")
	page, _ := u.servePage()

	b.open(page)
	b.shows(accuracies, "9.5", "NaN", "10.5")
	b.shows("#gpus .card b", "GPU 0", "GPU 1")
	b.click("#results th:last-child button")
	b.shows(accuracies, "9.5", "10.5", "NaN")
	b.click("#results th:last-child button")
	b.shows(accuracies, "10.5", "9.5", "NaN")

	// It brings a new task by itself, and keeps the order.
	u.add("sh fit.sh 10 '" + markup + "' " + strings.Repeat("a_very_long_argument", 9))
	b.shows(accuracies, "10.5", "10", "9.5", "NaN")
	b.shows("#queue small", "1 running, 0 waiting")
	u.equal("lines in the chart", len(b.texts("#curves .card:first-child path")), 4)

	var width, loaded int
	b.eval("document.documentElement.scrollWidth", &width)
	u.equal("the page's width", width, 390)
	b.eval(`performance.getEntriesByType("resource").filter(r => !r.name.startsWith(arguments[0])).length`, &loaded, page)
	u.equal("what it loaded from elsewhere", loaded, 0)

	b.click("#queue a.log")
	b.shows("dialog pre", "epoch 1 val_acc=1.5\nepoch 2 val_acc=10")
	u.write("go", "")
	b.shows("dialog pre", "epoch 1 val_acc=1.5\nepoch 2 val_acc=10\n"+markup)
	u.equal("images", len(b.texts("img")), 0)

	// A page that was written sorts too.
	u.do("report", "-o", "page.html", "sweep")
	b.open("file://" + u.path("page.html"))
	b.click("#results th:last-child button")
	b.shows(accuracies, "9.5", "10.5", "NaN")
}

func TestThePageServesNothingWithoutItsToken(t *testing.T) {
	u := newUser(t, 1)
	u.add("echo hush #gq name=chosen", "echo other")
	u.drain(0)
	page, site := u.servePage("chosen")
	other, _ := u.servePage("chosen")
	token := strings.TrimPrefix(page, site)

	for _, path := range []string{"/", "/log/1", "//", "/x/.." + token, "/?" + token, token[:len(token)-2] + "/", other[len(other)-len(token):]} {
		status, answer := u.request("GET", site+path, nil)
		u.equal(path, status, http.StatusForbidden)
		u.equal("what it gives away", strings.Contains(answer, "hush") || strings.Contains(answer, token), false)
	}

	status, answer := u.request("GET", page+"log/1", nil)
	u.equal("a log", []any{status, answer}, []any{http.StatusOK, "hush"})
	status, _ = u.request("GET", page+"log/2", nil)
	u.equal("the log of a task that was not chosen", status, http.StatusNotFound)
	status, _ = u.request("POST", page, nil)
	u.equal("a change", status, http.StatusMethodNotAllowed)
}

func TestThePageRefusesWhatItCannotServe(t *testing.T) {
	u := newUser(t, 1)
	u.add("true #gq name=sweep")
	_, site := u.servePage()
	for advice, args := range map[string][]string{
		"give a port":            {"--serve", "localhost"},
		"choose another address": {"--serve", strings.TrimPrefix(site, "http://")},
		"leave one out":          {"--serve", ":0", "-o", "page.html"},
		`did you mean "sweep"`:   {"--serve", ":0", "swep"},
	} {
		u.contains(u.start(append([]string{"report"}, args...)...).exits(2), advice)
	}
}

func TestThePageShowsWhoHasThePretendGPUs(t *testing.T) {
	u := newUser(t, 1).with("GPUQUEUE_SIMULATE=3")
	u.add("sleep 600")
	u.start()
	u.await(1, "running", "")
	page, _ := u.servePage()
	_, answer := u.request("GET", page, nil)
	u.contains(answer, "GPU 2", " task 1</p>")
}

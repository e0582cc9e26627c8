package web

import "testing"

func TestAnAddressIsLoopbackUnlessItNamesAHost(t *testing.T) {
	for addr, want := range map[string]string{
		"9400": "127.0.0.1:9400", ":9400": "127.0.0.1:9400", "0.0.0.0:9400": "0.0.0.0:9400", "[::1]:9400": "[::1]:9400",
		"": "", "localhost": "", "70000": "", "host:": "", "http://host:9400": "",
	} {
		if got, err := complete(addr); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", addr, got, err, want)
		}
	}
}

package dispatch

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

func TestAReplyThatIsWrittenTaskByTaskEqualsAFinishedOne(t *testing.T) {
	d := newDesk(t, 1, "true 1", `echo '"Tasks":null'`, "true 3 #gq after=prev", "true 4 #gq gpus=many").start()
	d.exit(0, 1)
	d.expect("done running waiting invalid")

	for _, chosen := range []Selection{{}, {Tasks: []string{"2"}}, {Match: "nothing"}} {
		a, err := d.r.loop.serve(request{Verb: "status", Selection: chosen})
		check(t, err)
		a.Error = `"Tasks":null`
		a.Status.File = `/"Tasks":null`

		decode := func(a reply) (decoded any) {
			var written bytes.Buffer
			check(t, a.Encode(&written))
			check(t, json.Unmarshal(written.Bytes(), &decoded))
			return decoded
		}
		got := decode(a)
		a.finish()
		if want := decode(a); !reflect.DeepEqual(got, want) {
			t.Errorf("for %+v got\n%v\nwant\n%v", chosen, got, want)
		}
	}
}

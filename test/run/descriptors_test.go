package run

import (
	"fmt"
	"testing"
)

func TestRunsUnderALowLimitOnDescriptors(t *testing.T) {
	project(t)
	for _, limit := range []int{256, 255, 128, 64, 32} {
		for _, flags := range []string{"", "--allow-exec cat --allow-host a.invalid"} {
			script := fmt.Sprintf(`ulimit -n %d; "$SG" run %s -- sh -c 'ulimit -n; cat "$1"' - <(echo passed)`, limit, flags)
			if limit <= 64 { // the shell gives <(...) descriptor 63
				script = fmt.Sprintf(`ulimit -n %d; echo passed | "$SG" run %s -- sh -c 'ulimit -n; cat'`, limit, flags)
			}
			want(t, outside(t, script), fmt.Sprintf("%d\npassed\n", limit), 0)
		}
	}
}

//go:build guest

// Package stock tries, on a distribution's older kernel, what leans on its modules
// and on the details of its mounts.
package stock

import (
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/guest"
)

func TestMain(m *testing.M) { guest.Main(m) }

func TestAnyClientReachesAnAllowedPort(t *testing.T) {
	result, report := guest.Report(t, `echo served >page; httpd -f -p 127.0.0.1:8080 >/dev/null 2>&1 & trap "kill $!" EXIT
		until wget -q -O /dev/null 127.0.0.1:8080/page; do sleep 0.1; done
		spawnguard run --report "$REPORT" --allow-host 127.0.0.1:8080,a.invalid -- sh -c 'wget -Y off -q -O- 127.0.0.1:8080/page; nslookup -type=a a.invalid'`)
	if !strings.HasPrefix(result.Stdout, "served\n") || !strings.Contains(result.Stdout, "198.18.0.2") {
		t.Errorf("%+v %+v", result, report)
	}
}

func TestAPathIsGrantedLive(t *testing.T) {
	got := guest.Output(t, `other=$(mktemp -d); mkdir $other/.vscode
		spawnguard run -- sh -c "until touch $other/made 2>/dev/null; do sleep 0.1; done; touch $other/.vscode/x || echo guarded" 2>/dev/null &
		until id=$(spawnguard ps 2>/dev/null | grep -o '^[0-9a-f]\{8\}'); do sleep 0.1; done
		spawnguard grant $id --rw $other || kill $!; wait; ls $other`)
	if strings.TrimSpace(got) != "guarded\nmade" {
		t.Errorf("got %q", got)
	}
}

func TestGuardsHoldFromANamespaceThatHasLeftThemBehind(t *testing.T) {
	got := guest.Output(t, `mkdir plain .vscode
		spawnguard run --nested -- sh -c 'for name in plain .vscode; do
			unshare -Urm sh -c "exec 3<.; mount -t tmpfs none /dev/shm; cd /dev/shm; mkdir old proc; cp /bin/busybox .; mount --rbind /proc proc
				pivot_root . old && /busybox umount -l old && echo left && /busybox mv /proc/self/fd/3/$name /proc/self/fd/3/$name.moved"
		done; true' 2>/dev/null; ls -A`)
	if strings.Join(strings.Fields(got), " ") != "left left .vscode plain.moved" {
		t.Errorf("got %q", got)
	}
}

package doctor

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail"
)

func TestDoctorGivesOnlyTheFixThatApplies(t *testing.T) {
	for _, c := range []struct {
		layer          nsjail.Layer
		host           hostFacts
		setting, value string
		want           string
	}{
		{nsjail.Namespaces, hostFacts{}, "kernel/apparmor_restrict_unprivileged_userns", "1", "apparmor_parser -r"},
		{nsjail.Namespaces, hostFacts{}, "kernel/unprivileged_userns_clone", "0", "unprivileged_userns_clone=1"},
		{nsjail.Namespaces, hostFacts{}, "user/max_net_namespaces", "0", "sysctl user.max_net_namespaces="},
		{nsjail.Namespaces, hostFacts{root: true}, "kernel/unprivileged_userns_clone", "0", "CAP_SETFCAP"},
		{nsjail.Namespaces, hostFacts{filtered: true}, "", "", "seccomp=unconfined"},
		{nsjail.Namespaces, hostFacts{maskedProc: true}, "", "", "systempaths=unconfined"},
		{nsjail.Namespaces, hostFacts{}, "", "", "chroot"},
		{nsjail.Landlock, hostFacts{landlockErrno: unix.EOPNOTSUPP}, "", "", "lsm=landlock"},
		{nsjail.Landlock, hostFacts{landlockErrno: unix.ENOSYS}, "", "", "CONFIG_SECURITY_LANDLOCK"},
		{nsjail.Landlock, hostFacts{landlockErrno: unix.EPERM, filtered: true}, "", "", "landlock_*"},
		{nsjail.Landlock, hostFacts{landlockABI: 1}, "", "", "5.19"},
		{nsjail.Seccomp, hostFacts{seccompErrno: unix.EINVAL}, "", "", "CONFIG_SECCOMP_FILTER"},
	} {
		c.host.sysctl = func(path string) string { return map[string]string{c.setting: c.value}[path] }
		if got := c.host.fix(c.layer, ""); !strings.Contains(got, c.want) || strings.Contains(got, "\n") {
			t.Errorf("got %q, want one line with %q", got, c.want)
		}
	}
}

func TestAnOldKernelIsNamed(t *testing.T) {
	for release, ok := range map[string]bool{"4.19.0-27-amd64": false, "5.11.22": false, "5.12.0": true, "6.1.0": true} {
		if got := checkKernel(release); got.OK != ok {
			t.Errorf("%s: %+v", release, got)
		}
	}
}

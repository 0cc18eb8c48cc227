package kernel

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestEverySignalsNameGivesItsStatus(t *testing.T) {
	for signal := unix.Signal(1); signal <= LastSignal; signal++ {
		if got := SignalStatus(SignalName(signal)); got != 128+int(signal) {
			t.Errorf("%s: %d", SignalName(signal), got)
		}
	}
}

func TestParentAndGroup(t *testing.T) {
	if parent, group := ParentAndGroup(unix.Getpid()); parent != unix.Getppid() || group != unix.Getpgrp() {
		t.Errorf("got %d and %d", parent, group)
	}
}

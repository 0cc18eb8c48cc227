package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// pss returns a process's proportional set size in MiB.
func pss(pid int) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)))), "\nPss:")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

func children(parent int) (pids []int) {
	for _, list := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))) {
		for field := range strings.FieldsSeq(string(must(os.ReadFile(list)))) {
			pids = append(pids, must(strconv.Atoi(field)))
		}
	}
	return pids
}

func (b *bench) memory() []result {
	args := b.run("sh", "-c", "echo; exec cat")
	launcher := exec.Command(args[0], args[1:]...)
	in, out := must(launcher.StdinPipe()), must(launcher.StdoutPipe())
	check(launcher.Start())
	must(bufio.NewReader(out).ReadString('\n'))
	results := []result{
		{what: "PSS of the launcher", ours: pss(launcher.Process.Pid), unit: "MiB", target: "≤ 8 MiB"},
		{what: "PSS of a sandbox's init", ours: pss(children(launcher.Process.Pid)[0]), unit: "MiB", target: "≤ 8 MiB"},
	}
	check(in.Close())
	check(launcher.Wait())

	s := b.startGuard()
	defer s.stop()
	for range *rounds {
		s.runTrivial()
	}
	time.Sleep(time.Second)
	// A waiting command shares its init's memory, so inits are all there is to add.
	total := pss(s.cmd.Process.Pid)
	for _, init := range children(s.cmd.Process.Pid) {
		total += pss(init)
	}
	return append(results, result{what: "PSS of an idle server with its pool", ours: total, unit: "MiB", target: "≤ 60 MiB"})
}

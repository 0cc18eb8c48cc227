package main

import (
	"fmt"
	"os"
)

func main() {
	c, err := readCorpus(os.Args[1])
	if err != nil {
		panic(err)
	}
	os.MkdirAll(os.Args[2], 0o755)
	rs := c.servers
	for _, a := range c.advisories {
		rs = append(rs, a.affected)
		if a.fixed.version != "" {
			rs = append(rs, a.fixed)
		}
	}
	for _, r := range rs {
		if _, err := r.fetch(os.Args[2]); err != nil {
			fmt.Println(err)
		}
	}
}

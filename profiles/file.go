package profiles

import "fmt"

func readFile(path string, _ Source) (*Policy, error) {
	return nil, fmt.Errorf("%s: policy files cannot be read yet", path)
}

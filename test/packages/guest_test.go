//go:build guest

package packages

import "testing"

// The guest has the programs that the packages of its architecture hold.
func TestProgramsInTheGuest(t *testing.T) {
	checkMainJobs(t, "/usr/local/bin")
	checkSeccompProfiles(t, "/usr/local/bin")
}

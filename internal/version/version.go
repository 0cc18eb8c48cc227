// Package version names the release that all the programs belong to.
package version

// Number is the release, in the form that packages use.
const Number = "0.1.0"

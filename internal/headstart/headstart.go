// Package headstart joins "spawnguard run" to a part of nsjail that is no part of
// its API.
package headstart

// Begin starts an init for the next sandbox that has a network of its own and no
// cgroup limits, so that it boots while its Spec is worked out. The function
// returned ends it if it was not used. Package nsjail sets Begin.
var Begin func() (cancel func())

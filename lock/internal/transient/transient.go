// Package transient lets a backend tell a Locker that a refusal will pass.
package transient

import "errors"

// Err says that the server is up and has changed nothing, but cannot grant the
// lock just now. A caller that is willing to wait goes on waiting.
var Err = errors.New("refused for now")

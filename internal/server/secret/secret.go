// Package secret checks tokens, for the API and the dashboard alike.
package secret

import (
	"crypto/sha256"
	"crypto/subtle"
)

// Matches takes the same time however much of the token was guessed. An empty token matches nothing.
func Matches(given, token string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token)) // of equal length, whatever the token's
	return token != "" && subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

package dashboard

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"github.com/warrenjobs/warren/internal/server/secret"
)

const sessionLength = 12 * time.Hour

// sessions are an expiry time and its signature. Nothing is stored, so all servers with one token accept the same
// ones, and a new token ends them all.
type sessions struct{ token string }

func (s sessions) isToken(given string) bool { return secret.Matches(given, s.token) }

func (s sessions) issue(now time.Time) string {
	expiry := strconv.FormatInt(now.Add(sessionLength).Unix(), 10)
	return expiry + "." + s.sign(expiry)
}

func (s sessions) valid(session string, now time.Time) bool {
	expiry, signature, _ := strings.Cut(session, ".")
	seconds, err := strconv.ParseInt(expiry, 10, 64)
	return s.token != "" && err == nil && now.Unix() < seconds && hmac.Equal([]byte(signature), []byte(s.sign(expiry)))
}

func (s sessions) sign(expiry string) string {
	mac := hmac.New(sha256.New, []byte(s.token))
	mac.Write([]byte("warren dashboard session until " + expiry))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// The names of the two tokens in the OpenAPI description.
const adminScheme, appScheme = "admin", "app"

// Tokens are the two bearer tokens. An empty one opens nothing.
type Tokens struct{ Admin, App string }

func matches(given, token string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token)) // of equal length, whatever the token's
	return token != "" && subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// authorise runs before a body is read.
func (s *server) authorise(tokens Tokens) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		ctx.SetHeader("Cache-Control", "no-store")
		ctx.SetHeader("X-Content-Type-Options", "nosniff")
		scheme, given, _ := strings.Cut(ctx.Header("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			given = ""
		}
		switch admin, app := matches(given, tokens.Admin), matches(given, tokens.App); {
		case admin, app && len(ctx.Operation().Security) > 1:
			next(ctx)
		case app:
			_ = huma.WriteErr(s.api, ctx, http.StatusForbidden, "this needs the admin token")
		default:
			ctx.SetHeader("WWW-Authenticate", "Bearer")
			_ = huma.WriteErr(s.api, ctx, http.StatusUnauthorized, "send the header Authorization: Bearer TOKEN")
		}
	}
}

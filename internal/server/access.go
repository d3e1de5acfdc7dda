package server

import (
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/warrenjobs/warren/internal/server/secret"
)

// The names of the two tokens in the OpenAPI description.
const adminScheme, appScheme = "admin", "app"

// Tokens are the two bearer tokens. An empty one opens nothing.
type Tokens struct{ Admin, App string }

// authorise runs before a body is read.
func (s *server) authorise(tokens Tokens) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		ctx.SetHeader("Cache-Control", "no-store")
		ctx.SetHeader("X-Content-Type-Options", "nosniff")
		scheme, given, _ := strings.Cut(ctx.Header("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			given = ""
		}
		switch admin, app := secret.Matches(given, tokens.Admin), secret.Matches(given, tokens.App); {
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

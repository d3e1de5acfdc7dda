package server

import (
	"encoding/json"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/warrenjobs/warren"
)

func apiConfig() huma.Config {
	cfg := huma.DefaultConfig("Warren", "1")
	// No page that loads from elsewhere, and no $schema member in the shapes that all doors share.
	cfg.DocsPath, cfg.SchemasPath, cfg.CreateHooks = "", "", nil
	cfg.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		adminScheme: {Type: "http", Scheme: "bearer", Description: "WARREN_ADMIN_TOKEN"},
		appScheme:   {Type: "http", Scheme: "bearer", Description: "WARREN_APP_TOKEN"},
	}
	cfg.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[warren.Request](), reflect.TypeFor[JobRequest]())
	cfg.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[warren.Rate](), reflect.TypeFor[string]())
	return cfg
}

// JobRequest describes the JSON of a [warren.Request].
type JobRequest struct {
	Kind           string            `json:"kind" maxLength:"128"`
	Args           json.RawMessage   `json:"args,omitzero" doc:"Any JSON value, at most 8 MiB."`
	Queue          string            `json:"queue,omitzero" maxLength:"128"`
	Key            string            `json:"key,omitzero" doc:"Jobs with one key run one at a time, in order."`
	Latest         bool              `json:"latest,omitzero" doc:"A newer job of this kind and key may run instead."`
	Priority       int               `json:"priority,omitzero" minimum:"1" maximum:"4"`
	Delay          string            `json:"delay,omitzero" example:"90s"`
	NotBefore      time.Time         `json:"not_before,omitzero"`
	MaxRetries     int               `json:"max_retries,omitzero" minimum:"0"`
	Timeout        string            `json:"timeout,omitzero" example:"10m"`
	IdempotencyKey string            `json:"idempotency_key,omitzero"`
	Ref            string            `json:"ref,omitzero" doc:"A name within this call."`
	After          []json.RawMessage `json:"after,omitzero" doc:"Job ids, or refs of earlier requests in this call."`
	Batch          string            `json:"batch,omitzero"`
	Metadata       json.RawMessage   `json:"metadata,omitzero" doc:"An object of at most 16 KiB."`
}

// describeShapes corrects what cannot be read off the Go types.
func describeShapes(schemas huma.Registry) {
	schemas.Map()["Job"].Properties["timeout"] = &huma.Schema{Type: huma.TypeString}
}

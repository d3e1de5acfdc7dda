package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"time"
)

//go:embed static templates
var files embed.FS

// parsePage returns the layout, filled in by a file that defines "title" and "content".
func parsePage(name string) *template.Template {
	return template.Must(template.New("layout.html").Funcs(functions).
		ParseFS(files, "templates/layout.html", "templates/parts.html", "templates/"+name+".html"))
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	content, err := files.ReadFile("static/" + r.PathValue("name"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	// Embedded files have no date, so their content tells a browser whether its copy is good.
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeContent(w, r, r.PathValue("name"), time.Time{}, bytes.NewReader(content))
}

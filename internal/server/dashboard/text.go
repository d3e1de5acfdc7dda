package dashboard

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// line makes a job's text safe to read, as html/template makes it safe to parse. Characters that are invisible, or
// that would reorder or break the text around them, become the escapes that mean the same in JSON.
func line(text string) string { return escapeHidden(text, "") }

// lines is line for a text that keeps its line breaks and tabs.
func lines(text string) string { return escapeHidden(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

func escapeHidden(text, except string) string {
	const joiners = "\u200c\u200d" // Persian, Indic scripts and emoji are spelled with them
	var shown strings.Builder
	for _, r := range text {
		if !unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) || strings.ContainsRune(except+joiners, r) {
			shown.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&shown, `\u%04x`, unit)
		}
	}
	return shown.String()
}

// clip cuts between characters. It returns a copy, so that a result that is kept does not keep the whole text too.
func clip(text string, bytes int) string {
	if len(text) <= bytes {
		return strings.Clone(text)
	}
	for bytes > 0 && !utf8.RuneStart(text[bytes]) {
		bytes--
	}
	return text[:bytes] + "…"
}

// capital is for the dashboard's own words, which are ASCII.
func capital(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

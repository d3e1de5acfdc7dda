package main

import (
	"fmt"
	"math"
	"slices"
)

// direction says which figures are the better ones.
type direction bool

const higher, lower direction = true, false

func (d direction) beats(a, b float64) bool {
	if d == higher {
		return a > b
	}
	return a < b
}

// mark is what a figure of Warren's has to beat. The zero mark asks nothing.
type mark struct {
	text   string
	better direction
	limit  func(*row) float64
	// peers are those whose figures in the same row set the limit.
	peers []*system
}

func under(text string, limit float64) mark {
	return mark{text: text, better: lower, limit: func(*row) float64 { return limit }}
}

// versusPeers is a multiple of the best figure that the peers have in the same row.
func versusPeers(text string, better direction, factor float64, peers ...*system) mark {
	return mark{text: text, better: better, peers: peers, limit: func(r *row) float64 {
		best := unmeasured
		for _, peer := range peers {
			if figure := r.median(peer.column); math.IsNaN(best) || better.beats(figure, best) {
				best = figure
			}
		}
		return factor * best
	}}
}

// versusCell is a multiple of a figure in another row.
func (s *sheet) versusCell(text string, better direction, factor float64, name, column string) mark {
	return mark{text: text, better: better, limit: func(*row) float64 { return factor * s.figure(name, column) }}
}

func (m mark) describe(r *row) string {
	if m.limit == nil {
		return ""
	}
	sign := "<"
	if m.better == higher {
		sign = ">"
	}
	return fmt.Sprintf("%s (%s %s)", m.text, sign, formatFigure(m.limit(r)))
}

// verdict never says a plain yes while a figure that the mark depends on is missing.
func (m mark) verdict(r *row, columns []string) string {
	if m.limit == nil {
		return ""
	}
	limit := m.limit(r)
	for _, column := range columns {
		switch figure := r.median(column); {
		case math.IsNaN(figure) || math.IsNaN(limit):
			return "not measured"
		case !m.better.beats(figure, limit):
			return "NO"
		}
	}
	if i := slices.IndexFunc(m.peers, func(peer *system) bool { return math.IsNaN(r.median(peer.column)) }); i >= 0 {
		return "yes, without " + m.peers[i].name
	}
	return "yes"
}

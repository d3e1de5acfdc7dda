package store

import (
	"context"

	"github.com/jackc/pgx/v5/pgtype"
)

// Progress is a job's own word on how far it is.
type Progress struct {
	Done    int64  `json:"done"`
	Total   int64  `json:"total"`
	Message string `json:"message"`
}

// Message is a line that a job wrote.
type Message struct {
	Level string `json:"level"`
	Text  string `json:"text"`
}

// Report is a progress or a message from a run. Number rises with each of its sort, so that one that comes late or
// twice does no harm.
type Report[T Progress | Message] struct {
	JobID, Token, Number int64
	Says                 T
}

func reportColumns[T Progress | Message](reports []Report[T]) []any {
	return []any{
		column(reports, func(r *Report[T]) int64 { return r.JobID }),
		column(reports, func(r *Report[T]) int64 { return r.Token }),
		column(reports, func(r *Report[T]) int64 { return r.Number }),
	}
}

// Report stores the reports of runs that still have their jobs, at most one progress for each.
func (s *Store) Report(ctx context.Context, progress []Report[Progress], messages []Report[Message]) error {
	params := append(reportColumns(progress),
		column(progress, func(r *Report[Progress]) int64 { return r.Says.Done }),
		column(progress, func(r *Report[Progress]) pgtype.Int8 {
			return pgtype.Int8{Int64: r.Says.Total, Valid: r.Says.Total != 0}
		}),
		column(progress, func(r *Report[Progress]) pgtype.Text { return nullIfEmpty(r.Says.Message) }))
	params = append(append(params, reportColumns(messages)...),
		column(messages, func(r *Report[Message]) string { return r.Says.Level }),
		column(messages, func(r *Report[Message]) string { return r.Says.Text }))
	return wrap("store reports", s.exec(ctx, "call warren.report($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)", params...))
}

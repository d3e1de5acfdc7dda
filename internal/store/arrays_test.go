package store

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"
)

func FuzzRecords(f *testing.F) {
	builder := pgtype.NewCompositeBinaryBuilder(pgtype.NewMap(), nil)
	builder.AppendValue(pgtype.Int8ArrayOID, []int64{7, 8})
	builder.AppendValue(pgtype.TextArrayOID, []*string{new("kind"), nil})
	builder.AppendValue(pgtype.TextArrayOID, []string{"queue", ""})
	builder.AppendValue(pgtype.Int2ArrayOID, []int16{1, 4})
	builder.AppendValue(pgtype.IntervalArrayOID, []time.Duration{time.Second, 0})
	sound, err := builder.Finish()
	require.NoError(f, err)
	var notices []Notice
	require.NoError(f, recordsInto(&notices).Scan(sound))
	require.Equal(f, []Notice{{7, "kind", "queue", 1, time.Second}, {8, "", "", 4, 0}}, notices)
	require.Error(f, recordsInto(&notices).Scan(sound[:len(sound)-1]))

	f.Add(sound)
	f.Fuzz(func(t *testing.T, reply []byte) {
		var notices []Notice
		if recordsInto(&notices).Scan(reply) == nil {
			require.LessOrEqual(t, len(notices), len(reply)/4)
		}
	})
}

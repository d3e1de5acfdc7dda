package broker

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzDecodeIDs(f *testing.F) {
	for _, seed := range []string{`{"job_id":7}`, `{"job_ids":[7,8]}`, `{"job_ids":[]}`, `{"job_id":1e99}`, `null`, ``} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		ids, err := decodeIDs(message)
		if err != nil {
			require.Empty(t, ids)
			return
		}
		again, err := decodeIDs(EncodeIDs(ids))
		require.NoError(t, err)
		require.Equal(t, ids, again)
	})
}

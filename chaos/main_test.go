//go:build unix

package main

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	playRole()
	os.Exit(m.Run())
}

func endure(t *testing.T, p plan) (report string) {
	t.Helper()
	var out strings.Builder
	require.NoError(t, p.run(t.Context(), io.MultiWriter(&out, t.Output())))
	return out.String()
}

func TestTheGuaranteesHoldThroughOneOfEachFault(t *testing.T) {
	report := endure(t, plan{jobs: 15_000, keys: 500, faults: len(allFaults), seed: 1, deck: allFaults, faultLasts: 3 * time.Second})
	require.NotRegexp(t, ` 0 (rescued|frozen|superseded|submitted|dependants|cancelled|locks|enqueue calls)`, report, "the faults missed")
}

func TestTwoFleetsOnOneDatabaseImportFiftyThousandRecordsWhileWorkersAreKilled(t *testing.T) {
	endure(t, plan{jobs: 50_000, keys: 50_000, faults: 15, seed: 2, deck: []fault{killWorker}, faultLasts: faultPace, fleets: 2})
}

//go:build unix

package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	playRole()
	os.Exit(m.Run())
}

func TestTheGuaranteesHoldThroughOneOfEachFault(t *testing.T) {
	require.NoError(t, plan{jobs: 15_000, keys: 500, faults: len(allFaults), seed: 1, deck: allFaults}.run(t.Context(), t.Output()))
}

func TestTwoFleetsOnOneDatabaseImportFiftyThousandRecordsWhileWorkersAreKilled(t *testing.T) {
	require.NoError(t, plan{jobs: 50_000, keys: 50_000, faults: 12, seed: 2, deck: []fault{killWorker}, fleets: 2}.run(t.Context(), t.Output()))
}

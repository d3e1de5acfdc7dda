package broker

import (
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
)

func TestAPublisherThatCannotSendHoldsABoundedNumberOfIDs(t *testing.T) {
	p := NewPublisher(nil, "warren", zerolog.Nop()) // never run, like one that is stuck in a write
	for range 3 {
		p.Announce(func(yield func(Announcement) bool) {
			for id := range int64(maxUnsent) {
				if !yield(Announcement{ID: id, Queue: "default", Priority: 2}) {
					return
				}
			}
		})
	}
	assert.Len(t, p.unsent, 1)
	assert.Equal(t, maxUnsent, len(p.unsent[route{queue: "default", priority: 2}])) //nolint:testifylint // Len would print them all
}

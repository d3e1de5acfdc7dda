package dashboard

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/warrenjobs/warren"
)

func TestASessionLastsUntilItsSignedExpiry(t *testing.T) {
	s, now := sessions{"token"}, time.Now()
	session := s.issue(now)
	assert.True(t, s.valid(session, now.Add(sessionLength-time.Minute)))
	assert.False(t, s.valid(session, now.Add(sessionLength)))
	assert.False(t, s.valid("9"+session, now))
	assert.False(t, sessions{}.valid(sessions{}.issue(now), now))
	assert.False(t, sessions{}.isToken(""))
}

func TestHiddenCharactersBecomeEscapesThatMeanTheSameInJSON(t *testing.T) {
	const text = "a\u202eb\x1b\n\u2028\U000e0041 žluť שלום"
	assert.Equal(t, `a\u202eb\u001b\u000a\u2028\udb40\udc41 žluť שלום`, line(text))
	var decoded string
	assert.NoError(t, json.Unmarshal([]byte(`"`+line(text)+`"`), &decoded))
	assert.Equal(t, text, decoded)
	assert.Equal(t, "a\n\tb\\u000d", lines("a\r\n\tb\r"))
}

func TestDeepJSONIsNotIndented(t *testing.T) {
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	assert.Equal(t, deep, indented(json.RawMessage(deep)))
}

func TestATimelinePlacesEachPartOfALifeOnTheAxis(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	drawn := newTimeline([]warren.Job{
		{State: warren.StateBlocked, EnqueuedAt: at(50), NotBefore: at(50)},
		{State: warren.StateRunning, EnqueuedAt: at(0), NotBefore: at(10), StartedAt: at(40)},
	}, at(100))
	assert.Equal(t, []span{{"scheduled", "not due for 10 s", 0, 10}, {"waiting", "waited 30 s", 10, 30}, {"running", "ran 1 min", 40, 60}},
		drawn.Lanes[1].Spans)
	assert.Equal(t, []span{{"waiting", "waited 50 s", 50, 50}}, drawn.Lanes[0].Spans)
}

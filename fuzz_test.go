package warren

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzRate(f *testing.F) {
	for _, seed := range []string{"10/s", "3/1.5m", "0/1s", "1/", "/", "1/-1s", "1/0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var rate, again Rate
		if rate.UnmarshalText([]byte(text)) == nil {
			require.True(t, rate.Jobs > 0 && rate.Period > 0)
			require.NoError(t, again.UnmarshalText([]byte(rate.String())))
			require.Equal(t, rate, again)
		}
	})
}

func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"kind":"a","args":[1.10],"key":"k","latest":true,"priority":1,"delay":"90s","after":[1,"x"],"metadata":{}}`))
	f.Add([]byte(`{"kind":"a","not_before":"2030-01-02T03:00:00.5+01:00","max_retries":0,"timeout":"1h","idempotency_key":"i"}`))
	f.Add([]byte("{\"kind\":\"\\u0000\",\"key\":\"\xff\"}"))
	f.Fuzz(func(t *testing.T, body []byte) {
		stored := parseSubmission(body)
		require.NoError(t, checkText("kind", stored.Kind+stored.Key+stored.Queue))
		require.NoError(t, checkJSON("args", stored.Args))
		var request, again Request
		if stored.Problem == "" && request.UnmarshalJSON(body) == nil {
			encoded, err := request.MarshalJSON()
			require.NoError(t, err)
			require.NoError(t, again.UnmarshalJSON(encoded))
			request.Args, request.Metadata, request.NotBefore = again.Args, again.Metadata, again.NotBefore // respelled
			require.Equal(t, request, again)
		}
	})
}

// Whatever is in a password, a URL is either refused without it being quoted, or read so that it stays out of the
// host and the path, which errors show.
func FuzzPasswordInURL(f *testing.F) {
	for _, seed := range [][2]string{{"", ""}, {"1/", ""}, {"1?", ""}, {"1#", "/"}, {"%", ""}, {"a@b/", ""}, {"a@", "/"}, {"", "@"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "s3cret"
		address := "://user:" + before + secret + after + "@host/db"
		if err := checkBrokerURL("VARIABLE", "amqp"+address, "amqp"); err != nil {
			require.NotContains(t, err.Error(), secret)
		} else {
			u, err := url.Parse("amqp" + address)
			require.NoError(t, err)
			require.NotContains(t, u.Host+u.Path, secret)
		}
		if cfg, err := (Config{DatabaseURL: "postgres" + address}).poolConfig(); err != nil {
			require.NotContains(t, err.Error(), secret)
		} else {
			require.NotContains(t, cfg.ConnConfig.Host+cfg.ConnConfig.Database, secret)
		}
	})
}

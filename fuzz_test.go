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

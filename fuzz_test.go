package warren

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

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

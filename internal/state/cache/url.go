package cache

import (
	"errors"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"k8s.io/apimachinery/pkg/util/sets"

	"postern.dev/postern/internal/config/tlsconfig"
)

// parameters lists what each topology's URL may have in its query. go-redis knows
// many more, which would undo the short timeouts of clientOptions.
var parameters = map[string][]string{
	"":         nil,
	"cluster":  {"addr"},
	"sentinel": {"addr", "master", "sentinelUsername", "sentinelPassword"},
}

// parseURL reads one of
//
//	redis://[user:password@]host[:port][/db]
//	redis+sentinel://[user:password@]host[:port][/db]?master=NAME[&addr=host:port]...[&sentinelPassword=P]
//	redis+cluster://[user:password@]host[:port][?addr=host:port]...
//
// A badly escaped password can end up in any part of a parsed URL, so no error
// quotes any part, or passes on a library's error.
func parseURL(raw string) (*redis.UniversalOptions, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Fragment != "" {
		return nil, errors.New("is malformed; percent-encode characters such as / ? # and % in its password")
	}
	transport, topology, _ := strings.Cut(u.Scheme, "+")
	known, isTopology := parameters[topology]
	query, err := url.ParseQuery(u.RawQuery)
	switch {
	case transport != "redis" && transport != "rediss" || u.Hostname() == "":
		return nil, errors.New("must begin with redis://HOST, redis+sentinel://HOST or redis+cluster://HOST (rediss for TLS)")
	case err != nil:
		return nil, errors.New("has a malformed query")
	case !isTopology:
		return nil, errors.New("names an unknown topology; use redis+sentinel:// or redis+cluster://")
	case topology == "sentinel" && query.Get("master") == "":
		return nil, errors.New("must name the master that the Sentinels watch, as in ?master=mymaster")
	case !sets.New(known...).IsSuperset(sets.KeySet(query)):
		return nil, errors.New("has an unknown parameter; " +
			"redis+cluster takes addr, and redis+sentinel also master, sentinelUsername and sentinelPassword")
	}

	// Of redis.ParseURL and its siblings, only this one reads both a database and further addresses.
	u.Scheme, u.RawQuery = transport, url.Values{"addr": query["addr"]}.Encode()
	if topology == "sentinel" && u.Port() == "" {
		u.Host = net.JoinHostPort(u.Hostname(), "26379")
	}
	parsed, err := redis.ParseFailoverURL(u.String())
	if err != nil {
		return nil, errors.New("has a path that is not a database number, or an addr that is not HOST:PORT")
	}
	if topology == "cluster" && parsed.DB != 0 {
		return nil, errors.New("names a database, but Redis Cluster has only database 0")
	}

	opts := clientOptions()
	opts.Addrs, opts.DB, opts.TLSConfig = parsed.SentinelAddrs, parsed.DB, parsed.TLSConfig
	opts.Username, opts.Password = parsed.SentinelUsername, parsed.SentinelPassword // in our URLs these are Redis's own
	opts.SentinelUsername, opts.SentinelPassword = query.Get("sentinelUsername"), query.Get("sentinelPassword")
	opts.MasterName = query.Get("master")
	opts.IsClusterMode = topology == "cluster"
	if opts.TLSConfig != nil {
		opts.TLSConfig.ServerName = "" // check each node under its own name, not the first one's
	}
	return opts, nil
}

// trust adds the authorities in a file, if one is named, to the system's.
func trust(target *redis.UniversalOptions, caFile string) (err error) {
	switch {
	case caFile == "":
		return nil
	case target.TLSConfig == nil:
		return errors.New("it is for TLS, so the Redis URL must begin with rediss")
	}
	target.TLSConfig.RootCAs, err = tlsconfig.SystemRootsAnd(caFile)
	return err
}

// clientOptions replaces go-redis's patient defaults: a miss is cheaper than a wait.
func clientOptions() *redis.UniversalOptions {
	return &redis.UniversalOptions{
		ContextTimeoutEnabled: true,
		DialTimeout:           callTimeout,
		DialerRetries:         1,
		ReadTimeout:           callTimeout,
		WriteTimeout:          callTimeout,
		PoolTimeout:           callTimeout,
		PoolSize:              32,
		// Every command is idempotent, so one more try on a stale connection is safe.
		MaxRetries:               1,
		MaxRedirects:             3,
		MinRetryBackoff:          time.Millisecond,
		MaxRetryBackoff:          10 * time.Millisecond,
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

package cache

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// parseURL reads one of
//
//	redis://[user:password@]host[:port][/db]
//	redis+sentinel://[user:password@]host[:port][/db]?master=NAME[&addr=host:port]...[&sentinelPassword=P]
//	redis+cluster://[user:password@]host[:port][?addr=host:port]...
//
// A badly escaped password can end up in any part of a parsed URL, so no error
// quotes any part. That rules out go-redis's own parsers.
func parseURL(raw string) (*redis.UniversalOptions, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Fragment != "" {
		return nil, errors.New("is malformed; percent-encode characters such as / ? # and % in its password")
	}
	transport, topology, _ := strings.Cut(u.Scheme, "+")
	if transport != "redis" && transport != "rediss" || u.Hostname() == "" {
		return nil, errors.New("must begin with redis://HOST, redis+sentinel://HOST or redis+cluster://HOST (rediss for TLS)")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errors.New("has a malformed query")
	}
	take := func(name string) []string {
		defer query.Del(name)
		return query[name]
	}

	opts := clientOptions()
	opts.Username = u.User.Username()
	opts.Password, _ = u.User.Password()
	if transport == "rediss" {
		opts.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if db := strings.Trim(u.Path, "/"); db != "" {
		if opts.DB, err = strconv.Atoi(db); err != nil || opts.DB < 0 {
			return nil, errors.New("has a path that is not a database number")
		}
	}

	port := "6379"
	switch topology {
	case "":
	case "sentinel":
		port = "26379"
		opts.Addrs = take("addr")
		opts.SentinelUsername = cmp.Or(take("sentinelUsername")...)
		opts.SentinelPassword = cmp.Or(take("sentinelPassword")...)
		if opts.MasterName = cmp.Or(take("master")...); opts.MasterName == "" {
			return nil, errors.New("must name the master that the Sentinels watch, as in ?master=mymaster")
		}
	case "cluster":
		opts.Addrs = take("addr")
		opts.IsClusterMode = true
		if opts.DB != 0 {
			return nil, errors.New("names a database, but Redis Cluster has only database 0")
		}
	default:
		return nil, errors.New("names an unknown topology; use redis+sentinel:// or redis+cluster://")
	}
	if len(query) > 0 {
		return nil, errors.New("has an unknown parameter; redis+cluster takes addr, and redis+sentinel also master, sentinelUsername and sentinelPassword")
	}
	for _, addr := range opts.Addrs {
		if host, _, err := net.SplitHostPort(addr); err != nil || host == "" {
			return nil, errors.New("has an addr that is not HOST:PORT")
		}
	}
	opts.Addrs = append([]string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))}, opts.Addrs...)
	return opts, nil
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

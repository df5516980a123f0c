package tlsconfig

import "net"

// IsLoopback reports whether a host, without its port, is this computer. Only such a host may be sent a secret without TLS.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

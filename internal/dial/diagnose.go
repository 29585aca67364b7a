package dial

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// TLSMismatch says so if only one of a Redis URL and its server uses TLS, and else returns "".
// It asks the URL's first host, until ctx ends, and sends no credentials.
func TLSMismatch(ctx context.Context, u *url.URL) string {
	addr := u.Host
	if u.Port() == "" {
		addr = net.JoinHostPort(u.Hostname(), "6379")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return ""
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	if strings.HasPrefix(u.Scheme, "rediss") {
		reply := make([]byte, 1)
		_, _ = conn.Write([]byte("PING\r\n"))
		if _, err := conn.Read(reply); err == nil && (reply[0] == '+' || reply[0] == '-') {
			return "the server does not use TLS on this port: write redis in place of rediss, or give its TLS port"
		}
		return ""
	}
	// A certificate shows that the server speaks TLS, whether or not it can be trusted.
	err = tls.Client(conn, &tls.Config{ServerName: u.Hostname()}).Handshake()
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || err == nil {
		return "the server expects TLS: write rediss in place of redis"
	}
	return ""
}

// RedisMode returns "standalone", "cluster" or "sentinel", or "" if the server does not say.
// It asks with HELLO, which no ACL can deny, and with INFO where a proxy lacks that.
func RedisMode(ctx context.Context, client redis.UniversalClient) (string, error) {
	reply, err := client.Do(ctx, "hello").Result()
	if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
		return "", err
	}
	var mode any
	switch reply := reply.(type) {
	case map[any]any:
		mode = reply["mode"]
	case []any:
		if i := slices.Index(reply, "mode"); i >= 0 && i+1 < len(reply) {
			mode = reply[i+1]
		}
	}
	if name, ok := mode.(string); ok {
		return name, nil
	} else if strings.Contains(client.Info(ctx).Val(), "cluster_enabled:1") {
		return "cluster", nil
	}
	return "", nil
}

// Package dial opens servers from URLs, for the command and the examples.
package dial

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Parse does not pass on net/url's error, which quotes the URL. A stray @ shows
// that a password has spilled into parts that other errors would quote. Valkey's
// schemes become those of Redis.
func Parse(rawURL string) (*url.URL, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme == "" || u.Scheme != "sqlite" && (u.Opaque != "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")) {
		return nil, errors.New("the URL cannot be read: give one such as redis://host:6379, and percent-encode its password")
	}
	if rest, ok := strings.CutPrefix(u.Scheme, "valkey"); ok {
		u.Scheme = "redis" + rest
	}
	return u, nil
}

var (
	password = regexp.MustCompile(`://[^:/]*:(.+)@|(?i:password)=([^&]+)`)
	word     = regexp.MustCompile(`^[a-z]{1,12}$`)
)

// Redact removes from a message the passwords that the URLs hold. One that could be an ordinary
// word stays where it is part of a sentence, since the gap would give it away. URLs and
// servers' replies put it after a colon, an equals sign or a quote.
func Redact(message string, rawURLs ...string) string {
	var secrets []string
	for _, rawURL := range rawURLs {
		for _, match := range password.FindAllStringSubmatch(rawURL, -1) {
			secret := match[1] + match[2]
			asInPath, _ := url.PathUnescape(secret)
			asInQuery, _ := url.QueryUnescape(secret)
			secrets = append(secrets, secret, asInPath, asInQuery)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) }) // One may be a part of another.
	for _, secret := range secrets {
		if word.MatchString(secret) {
			message = regexp.MustCompile(`([^a-z ])`+secret).ReplaceAllString(message, "$1***")
		} else if secret != "" {
			message = strings.ReplaceAll(message, secret, "***")
		}
	}
	return message
}

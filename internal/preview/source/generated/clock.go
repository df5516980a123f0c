package generated

import "postern.dev/postern/internal/document/lazy"

// timestamp matches the time as charts write it: as Go prints it, as RFC 3339, as 20060102150405, or in seconds since 1970.
var timestamp = lazy.Regexp(
	`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?( [+-]\d{4} \S+ m=\+[\d.]+)?|\b20\d{12}\b|\b(1[7-9]|2\d)\d{8}\b`)

// differOnlyInTime reports whether two renders differ because the clock has moved on, as it should with each push.
func differOnlyInTime(first, second string) bool {
	return timestamp().ReplaceAllString(first, "") == timestamp().ReplaceAllString(second, "")
}

package source

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"sigs.k8s.io/kustomize/api/types"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/kube/object"
)

// A renderer's error is cleaned twice. The places where it is known to quote data are withheld, which also covers values
// that were changed on the way. Then the values that are known to be secret are withheld wherever they stand.

const (
	withheld = "(withheld)"
	// Withholding a shorter value would take the words out of any message.
	shortestWithheld = 4
)

// secrets are the values that an error may not quote.
type secrets []string

// addLines adds a text, each of its lines, and what follows the key on a line of KEY=VALUE.
func (s *secrets) addLines(text string) {
	*s = append(*s, text)
	for line := range strings.Lines(text) {
		_, value, _ := strings.Cut(line, "=")
		*s = append(*s, strings.TrimSpace(line), strings.Trim(value, " \r\n\"'"))
	}
}

// addValues adds the scalars in a value that are secret, or that lie under a key which says so.
func (s *secrets) addValues(value any, secret bool, isSecretKey func(string) bool) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			s.addValues(child, secret || isSecretKey(key), isSecretKey)
		}
	case []any:
		for _, child := range value {
			s.addValues(child, secret, isSecretKey)
		}
	case nil, bool:
	default:
		text := fmt.Sprint(value)
		if secret || urlWithPassword().MatchString(text) {
			decoded, _ := base64.StdEncoding.DecodeString(text)
			s.addLines(text)
			s.addLines(string(decoded))
		}
	}
}

var urlWithPassword = lazy.Regexp(`://[^/@\s]*:[^/@\s]+@`)

// addDocuments adds the data of Secrets, and the values of JSON patches, which may go into one.
func (s *secrets) addDocuments(docs []document.Document) {
	for _, doc := range document.Flatten(docs) {
		fields := doc.Object().Object
		s.addValues(fields, false, func(key string) bool {
			return fields["kind"] == "Secret" && (key == "data" || key == "stringData") || fields["op"] != nil && key == "value"
		})
	}
}

func (s secrets) withhold(message string) string {
	values := make(map[string]any, 2*len(s))
	for i, value := range s {
		values[strconv.Itoa(i)] = value
		if len(value) >= shortestWithheld {
			values["encoded"+strconv.Itoa(i)] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	return object.RedactorWith(withheld, shortestWithheld, map[string]any{"stringData": values})(message)
}

// noteSecrets remembers what a generator puts in a Secret. Its files are remembered when they are read.
func (c *kustomizationCheck) noteSecrets(data types.KvPairSources) {
	for _, literal := range data.LiteralSources {
		c.view.secrets.addLines(literal)
	}
	for _, entry := range slices.Concat(data.FileSources, data.EnvSources, []string{data.EnvSource}) {
		if _, file, keyed := strings.Cut(entry, "="); keyed {
			entry = file
		}
		c.view.secretFiles[path.Join(path.Dir(c.doc.File), entry)] = true
	}
}

// noteGenerator counts the object that a generator's configuration makes, and remembers its secrets.
func (c *kustomizationCheck) noteGenerator(doc document.Document) {
	c.view.objects++
	var data types.KvPairSources
	encoded, err := json.Marshal(doc.Value)
	// Kustomize reports a configuration that cannot be read.
	if err == nil && doc.Object().GetKind() == "SecretGenerator" && json.Unmarshal(encoded, &data) == nil {
		c.noteSecrets(data)
	}
}

var (
	quotedConfig = lazy.Regexp("(?s) with config: `.*\n`")
	// kustomizeData is where Kustomize begins to print a field's value, a line of a file or a whole object.
	kustomizeData = lazy.Regexp("(?s)(for value |invalid utf8 bytes|line \\[|map\\[[^s]|map\\[s[^t]|\\{\"|!!\\w+ `).*")
)

// redact cleans an error of Kustomize's. That includes the inline patches that it quotes: they may patch a Secret.
func (v *kustomizeView) redact(message string) string {
	message = quotedConfig().ReplaceAllString(message, "")
	for _, inline := range v.inline {
		inline = strings.TrimSpace(inline)
		if inline != "" {
			message = strings.NewReplacer(strconv.Quote(inline), "(inline)", inline, "(inline)").Replace(message)
		}
	}
	message, _, _ = strings.Cut(message, "\n")
	if at := kustomizeData().FindStringSubmatch(message); at != nil {
		message = strings.TrimSuffix(message, at[0]) + keptLeadIn().FindString(at[1]) + withheld
	}

	for _, docs := range v.documents {
		v.secrets.addDocuments(docs)
	}
	return v.secrets.withhold(v.tokens.show(message))
}

// keptLeadIn matches the beginnings in kustomizeData that are words of the message, and not the first of the data.
var keptLeadIn = lazy.Regexp(`^[a-z0-9 ]+ `)

var (
	secretKey = lazy.Regexp(`(?i)pass|pwd|secret|token|credential|key$|dsn|salt|cookie`)
	// helmData is where Go's templates, Helm or its YAML parser begin to print a value that has no quotes around it.
	helmData = lazy.Regexp(`(can't iterate over|can't use|can't print|non-comparable types?|incompatible types for comparison:|` +
		`invalid map key:|unsupported map key|unable to (?:cast|parse|decode)|cannot decode|invalid value;|index out of range:) .*`)
	// helmQuote is a quoted text, with the words before it if they introduce a name and not a value.
	helmQuote = lazy.Regexp(`(executing |no template |\): function |release name |chart |for kind |in version )?` +
		`("(?:[^"\\]|\\.)*(?:"|$)|\B'.*'\B|` + "`[^`]*`?)")
)

// redactHelm cleans an error of Helm's, and puts it on one line. The place in the template stays, and so do the words
// that the chart's author gave to fail or required.
func redactHelm(message string, known secrets) string {
	message = known.withhold(strings.TrimPrefix(message, "Error: "))
	message = strings.Join(strings.Fields(message), " ")
	if !strings.HasPrefix(message, "execution error at ") {
		message = helmData().ReplaceAllString(message, "$1 "+withheld)
		message = helmQuote().ReplaceAllStringFunc(message, func(quote string) string {
			if strings.ContainsAny(quote[:1], "\"'`") {
				return withheld
			}
			return quote
		})
	}
	return message
}

// helmSecrets finds what looks secret in the files of values under a render's folder.
func helmSecrets(dir string) (known secrets) {
	tree := os.DirFS(dir)
	names, _ := doublestar.Glob(tree, "{values-*.json,**/values.yaml}") // The pattern is valid.
	for _, name := range names {
		data, err := fs.ReadFile(tree, name)
		var values any
		if err == nil && json.Unmarshal(data, &values) == nil { // They were all written as JSON.
			known.addValues(values, false, secretKey().MatchString)
		}
	}
	return known
}

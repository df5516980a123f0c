package config

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/document/lazy"
)

// AddFlags gives a command the settings that are named, each by its area
// ("cluster") or by its flag ("redis"). An unknown name is a bug, and panics.
func AddFlags(flags *pflag.FlagSet, names ...string) {
	settings := allSettings()
	for _, name := range names {
		known := false
		for i := range settings {
			setting := &settings[i]
			if name != setting.Area && name != setting.Flag {
				continue
			}
			known = true
			if flags.Lookup(setting.Flag) == nil {
				addFlag(flags, setting)
			}
		}
		if !known {
			panic("config: no area or setting is named " + name)
		}
	}
}

func addFlag(flags *pflag.FlagSet, s *Setting) {
	usage := s.Help
	switch {
	case s.IsSecret():
		usage += ", as env:NAME, file:PATH or secretsManager:ID; " + s.Variable + " holds it directly"
	case len(s.Enum) > 0:
		usage += " (" + strings.Join(s.Enum, ", ") + ")"
	}
	flag := flags.VarPF(&flagValue{setting: s}, s.Flag, "", usage)
	if s.goType.Kind() == reflect.Bool {
		flag.NoOptDefVal = "true"
	}
}

// IsSetting reports whether [AddFlags] made the flag.
func IsSetting(flag *pflag.Flag) bool {
	_, is := flag.Value.(*flagValue)
	return is
}

// A flagValue only collects text: Load applies it, once the file and the variables are in.
type flagValue struct {
	setting *Setting // shared by every command that has the flag
	texts   []string
}

func (f *flagValue) Set(text string) error {
	f.texts = append(f.texts, text)
	return nil
}

func (f *flagValue) String() string { return f.setting.Default }

// Type is the word that stands for the argument in help.
func (f *flagValue) Type() string {
	switch goType := f.setting.goType; {
	case f.setting.IsSecret():
		return "REF"
	case goType == reflect.TypeFor[metav1.Duration]():
		return "DURATION"
	case goType.Kind() == reflect.Bool:
		return "bool"
	case goType.Kind() == reflect.Int:
		return "N"
	}
	return cmp.Or(argumentWord().FindString(f.setting.Help), "TEXT")
}

// argumentWord is a word of a setting's help that stands for its flag's argument.
var argumentWord = lazy.Regexp(`\b(ACTION|ADDRESS|ALGORITHM|DATA|FILE|FORMAT|FUNCTIONS|IMAGE|LEVEL|NAMES?|NAMESPACES?|OPERATIONS|` +
	`PATH|POLICY|PREFIX|REGION|SCOPE|SETS|SHAPE|SOURCE|SUBJECT|URL)\b`)

// prose is a setting's help as a sentence for the JSON Schema, with the flag's argument in lower case.
func (s Setting) prose() string {
	text := s.Help
	if word := argumentWord().FindString(text); word != "URL" {
		text = strings.Replace(text, word, strings.ToLower(word), 1)
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

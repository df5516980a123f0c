package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/pflag"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
)

const (
	// DefaultFile is read from the working folder when no other is named.
	DefaultFile = "postern.yaml"
	// FileVariable names the file, as --config does.
	FileVariable = "POSTERN_CONFIG"
	// ReferenceSuffix ends the variable that says where a secret is, as in POSTERN_API_TOKEN_FROM=file:/run/token.
	ReferenceSuffix = "_FROM"
)

// Sources is where a configuration comes from.
type Sources struct {
	// Name, if set, is the module's own default name.
	Name naming.Module
	// File is the value of --config.
	File string
	// Getenv reads a variable. An empty one counts as unset.
	Getenv func(string) string
	// Flags may be nil.
	Flags *pflag.FlagSet
}

// Default is the configuration when nothing is set.
func Default() *Config {
	config := &Config{Version: FormatVersion}
	for _, setting := range allSettings() {
		if setting.Default == "" {
			continue
		}
		if err := setting.set(config, setting.Default); err != nil {
			panic(fmt.Sprintf("config: the default of %s: %v", setting.Key, err))
		}
	}
	return config
}

// Load lays the file, the variables and the flags over the defaults, in that order, and checks the result.
func Load(sources Sources) (*Config, error) {
	data, err := sources.ReadFile()
	if err != nil {
		return nil, err
	}
	return sources.Parse(data)
}

// ReadFile is the first half of [Load]. It gives nil if no file is named and there is no [DefaultFile].
func (s Sources) ReadFile() ([]byte, error) {
	data, err := os.ReadFile(cmp.Or(s.namedFile(), DefaultFile))
	if err == nil || s.namedFile() == "" && errors.Is(err, fs.ErrNotExist) {
		return data, nil
	}
	return nil, fault.Invalid.Errorf("configuration: %w", err)
}

func (s Sources) namedFile() string { return cmp.Or(s.File, s.Getenv(FileVariable)) }

// Parse is the second half of [Load].
func (s Sources) Parse(data []byte) (*Config, error) {
	config := Default()
	config.Name = cmp.Or(s.Name, config.Name)
	if data != nil {
		if err := config.readFile(cmp.Or(s.namedFile(), DefaultFile), data); err != nil {
			return nil, fault.Invalid.Errorf("configuration: %w", err)
		}
	}

	for _, setting := range allSettings() {
		origin, texts := s.override(setting)
		if len(texts) == 0 {
			continue
		}
		if err := setting.set(config, texts...); err != nil {
			return nil, fault.Invalid.Errorf("%s: %w", origin, err)
		}
	}
	return config, config.Validate()
}

// override gives the flag's texts, or else the variable's, and the name to blame for them.
func (s Sources) override(setting Setting) (origin string, texts []string) {
	if s.Flags != nil {
		if flag := s.Flags.Lookup(setting.Flag); flag != nil {
			if value, ours := flag.Value.(*flagValue); ours && len(value.texts) > 0 {
				return "--" + setting.Flag, value.texts
			}
		}
	}
	variable := setting.Variable
	if setting.IsSecret() {
		if s.Getenv(variable) != "" {
			return variable, []string{"env:" + variable}
		}
		variable += ReferenceSuffix
	}
	if text := s.Getenv(variable); text != "" {
		return variable, []string{text}
	}
	return "", nil
}

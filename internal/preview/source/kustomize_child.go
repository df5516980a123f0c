package source

import (
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"postern.dev/postern/internal/preview/source/capped"
)

// This file runs in the child process. The parent sends a buildOrder. The child then asks for files one at a time,
// sends each object that it built, and ends with a message that is Done.

const kustomizeJob = "kustomize"

//nolint:gochecknoinits // a child must be served before main, which may be a user's
func init() { capped.ServeIfChild(kustomizeJob, serveBuild) }

type buildOrder struct {
	Root     string
	RootOnly bool
}

// A childMessage says one thing.
type childMessage struct {
	// Stat and Read name a file, and get a fileAnswer.
	Stat, Read string
	Built      *builtObject
	Done       bool
	// Failure is Kustomize's error, if the build is done and has one.
	Failure string
}

type fileAnswer struct {
	Type fileType
	Data []byte
}

type builtObject struct {
	JSON []byte
	// File is where it was written, counted from the root, if Kustomize knows.
	File string
}

func serveBuild(from io.Reader, to io.Writer) error {
	parent := parentFiles{answers: gob.NewDecoder(from), messages: gob.NewEncoder(to)}
	var order buildOrder
	if err := parent.answers.Decode(&order); err != nil {
		return err
	}
	last := childMessage{Done: true}
	if err := build(parent, order); err != nil {
		last.Failure = err.Error()
	}
	return parent.messages.Encode(last)
}

func build(parent parentFiles, order buildOrder) error {
	options := krusty.MakeDefaultOptions()
	options.PluginConfig = types.DisabledPluginConfig()
	if !order.RootOnly {
		options.LoadRestrictions = types.LoadRestrictionsNone
	}
	resources, err := krusty.MakeKustomizer(options).Run(parent, path.Join("/", order.Root))
	if err != nil {
		return err
	}
	for _, each := range resources.Resources() {
		built, err := encodeResource(each)
		if err != nil {
			return err
		}
		if err := parent.messages.Encode(childMessage{Built: &built}); err != nil {
			return err
		}
	}
	return nil
}

func encodeResource(from *resource.Resource) (built builtObject, err error) {
	if origin, err := from.GetOrigin(); err == nil && origin != nil {
		built.File = origin.Path + origin.ConfiguredIn
	}
	if err := from.SetOrigin(nil); err != nil {
		return built, err
	}
	built.JSON, err = from.MarshalJSON()
	return built, err
}

// parentFiles is the only file system that Kustomize sees. It is read-only, and the parent answers for it.
type parentFiles struct {
	answers  *gob.Decoder
	messages *gob.Encoder
}

// ask finds every file missing once the parent has gone, which ends the build.
func (p parentFiles) ask(question childMessage) fileAnswer {
	var answer fileAnswer
	if p.messages.Encode(question) != nil || p.answers.Decode(&answer) != nil {
		return fileAnswer{Type: missing}
	}
	return answer
}

func nameOf(absolute string) string {
	return path.Join(".", path.Join("/", filepath.ToSlash(absolute)))
}

func (p parentFiles) typeOf(absolute string) fileType {
	return p.ask(childMessage{Stat: nameOf(absolute)}).Type
}

func (p parentFiles) IsDir(absolute string) bool  { return p.typeOf(absolute) == folder }
func (p parentFiles) Exists(absolute string) bool { return p.typeOf(absolute) != missing }

func (p parentFiles) ReadFile(absolute string) ([]byte, error) {
	answer := p.ask(childMessage{Read: nameOf(absolute)})
	if answer.Type != regular {
		return nil, fs.ErrNotExist
	}
	return answer.Data, nil
}

func (p parentFiles) CleanedAbs(absolute string) (filesys.ConfirmedDir, string, error) {
	name := nameOf(absolute)
	switch p.typeOf(absolute) {
	case folder:
		return filesys.ConfirmedDir(filepath.FromSlash(path.Join("/", name))), "", nil
	case regular:
		return filesys.ConfirmedDir(filepath.FromSlash(path.Join("/", path.Dir(name)))), path.Base(name), nil
	}
	return "", "", notFound(strings.TrimPrefix(absolute, "/"))
}

// A build needs none of the rest.

func (parentFiles) Create(string) (filesys.File, error)  { return nil, errors.ErrUnsupported }
func (parentFiles) Open(string) (filesys.File, error)    { return nil, errors.ErrUnsupported }
func (parentFiles) ReadDir(string) ([]string, error)     { return nil, errors.ErrUnsupported }
func (parentFiles) Glob(string) ([]string, error)        { return nil, errors.ErrUnsupported }
func (parentFiles) Mkdir(string) error                   { return errors.ErrUnsupported }
func (parentFiles) MkdirAll(string) error                { return errors.ErrUnsupported }
func (parentFiles) RemoveAll(string) error               { return errors.ErrUnsupported }
func (parentFiles) WriteFile(string, []byte) error       { return errors.ErrUnsupported }
func (parentFiles) Walk(string, filepath.WalkFunc) error { return errors.ErrUnsupported }

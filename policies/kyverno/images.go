package kyverno

import (
	"errors"
	"fmt"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/go-containerregistry/pkg/name"
)

var (
	imageType       = types.NewOpaqueType("kyverno.image")
	imageReaderType = types.NewOpaqueType("kyverno.imageReader")
)

// imageLibrary parses the names of images, and reads their metadata.
func imageLibrary() []celgo.EnvOption {
	parse := func(text string) (any, error) {
		reference, err := name.ParseReference(text)
		return opaque[name.Reference]{imageType, reference}, err
	}
	isImage := func(text string) (any, error) {
		_, err := name.ParseReference(text)
		return err == nil, nil
	}
	containsDigest := func(args []ref.Val) (any, error) { return digestOf(as[name.Reference](args[0])) != "", nil }
	return []celgo.EnvOption{
		onText("image", imageType, parse),
		onText("parseImageReference", imageType, parse),
		onText("isImage", celgo.BoolType, isImage),
		method("containsDigest", []*celgo.Type{imageType}, celgo.BoolType, containsDigest),
		imagePart("registry", func(r name.Reference) string { return r.Context().RegistryStr() }),
		imagePart("repository", func(r name.Reference) string { return r.Context().RepositoryStr() }),
		imagePart("identifier", name.Reference.Identifier),
		imagePart("tag", tagOf),
		imagePart("digest", digestOf),

		celgo.Variable(imageVariable, imageReaderType),
		method("GetMetadata", []*celgo.Type{imageReaderType, celgo.StringType}, celgo.DynType, func(args []ref.Val) (any, error) {
			return as[*reader](args[0]).imageMetadata(as[string](args[1]))
		}),
	}
}

func imagePart(part string, of func(name.Reference) string) celgo.EnvOption {
	return method(part, []*celgo.Type{imageType}, celgo.StringType, func(args []ref.Val) (any, error) {
		return of(as[name.Reference](args[0])), nil
	})
}

func tagOf(reference name.Reference) string {
	tag, _ := reference.(name.Tag)
	return tag.TagStr()
}

func digestOf(reference name.Reference) string {
	digest, _ := reference.(name.Digest)
	return digest.DigestStr()
}

func (r *reader) imageMetadata(image string) (map[string]any, error) {
	read := r.program.settings.ImageMetadata
	if read == nil {
		return nil, errors.New("failed to get image data: imageRegistries lists no registry")
	}
	metadata, err := read(r.ctx, image)
	if err != nil {
		return nil, fmt.Errorf("failed to get image data: %w", err)
	}
	return metadata, nil
}

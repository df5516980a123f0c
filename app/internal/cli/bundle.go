package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/load"
)

type bundleFlags struct {
	out, revision    string
	keyFile, hmacKey string
	signing          bundle.Signing
}

type builtBundle struct {
	File       string   `json:"file"`
	Revision   string   `json:"revision"`
	Signed     bool     `json:"signed"`
	Policies   int      `json:"policies"`
	Exceptions int      `json:"exceptions"`
	Files      []string `json:"files"`
}

func (c *cli) bundleCommand() *cobra.Command {
	var flags bundleFlags
	command := &cobra.Command{
		Use:   "build DIR",
		Short: "Pack a folder of policies as a bundle, and sign it",
		Long: `Compile a folder of policies and pack it as a .tar.gz bundle, which stock OPA also reads.

The bundle holds the Rego, the data, and the templates, constraints and exceptions. Tests and other files are left out.`,
		Example: `  postern bundle build policies/ --out bundle.tar.gz
  postern bundle build policies/ --revision "$(git rev-parse HEAD)" --signing-key private.pem
  postern serve --policies bundle.tar.gz --policy-key public.pem`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			// An unset shell variable must not give an unsigned bundle.
			for _, name := range []string{"signing-key", "signing-hmac-key"} {
				if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
					return fault.Invalid.Errorf("--%s is empty", name)
				}
			}
			return c.buildBundle(command.Context(), arguments[0], flags)
		},
	}
	set := command.Flags()
	set.StringVar(&flags.out, "out", "bundle.tar.gz", "the `FILE` to write")
	set.StringVar(&flags.revision, "revision", "", "the bundle's `REVISION`; else the manifest's, or a digest of the content")
	set.StringVar(&flags.keyFile, "signing-key", "", "sign with the PEM private key in this `FILE`")
	set.StringVar(&flags.hmacKey, "signing-hmac-key", "",
		"sign with a shared secret, whose `REF` is env:NAME, file:PATH or secretsManager:ID")
	set.StringVar(&flags.signing.Algorithm, "signing-algorithm", "",
		"the signature's `ALGORITHM`; unless set, RS256, or HS256 for a shared secret")
	set.StringVar(&flags.signing.KeyID, "signing-key-id", "default", "the `NAME` by which OPA looks the key up")
	set.StringVar(&flags.signing.Scope, "signing-scope", "", "the `SCOPE` that the signature states")
	command.MarkFlagsMutuallyExclusive("signing-key", "signing-hmac-key")
	return parent(&cobra.Command{Use: "bundle", Short: "Pack and sign policies"}, command)
}

func (c *cli) buildBundle(ctx context.Context, source string, flags bundleFlags) error {
	signing, err := flags.readSigning(ctx)
	if err != nil {
		return fault.Invalid.Wrap(err)
	}
	c.progress.show("compiling and packing %s", source)
	files, err := bundle.ReadLocal(source)
	if err != nil {
		return err
	}
	built, set, err := load.Build(source, files, bundle.PackOptions{Revision: flags.revision, Signing: signing})
	if err != nil {
		return err
	}
	c.noteWarnings(set.Notices)
	if err := replaceFile(flags.out, built.Archive); err != nil {
		return fmt.Errorf("write %s: %w", flags.out, err)
	}

	result := builtBundle{
		File: flags.out, Revision: built.Revision, Signed: signing != nil,
		Policies: len(set.Policies), Exceptions: len(set.Exceptions), Files: built.Files,
	}
	return show(c, result, fmt.Sprintf("Wrote %s\n  revision: %s\n  policies: %d\n  exceptions: %d\n  signed: %t\n",
		result.File, result.Revision, result.Policies, result.Exceptions, result.Signed))
}

// readSigning gives nil if the bundle is not to be signed.
func (f bundleFlags) readSigning(ctx context.Context) (*bundle.Signing, error) {
	key, algorithm := secret.Ref{File: f.keyFile}, "RS256"
	var err error
	switch {
	case f.hmacKey != "":
		if key, err = secret.ParseRef(f.hmacKey); err != nil {
			return nil, fmt.Errorf("--signing-hmac-key: %w", err)
		}
		algorithm = "HS256"
	case f.keyFile == "" && f.signing.Algorithm+f.signing.Scope != "":
		return nil, errors.New("signing needs --signing-key or --signing-hmac-key")
	case f.keyFile == "":
		return nil, nil
	case strings.Contains(f.keyFile, "-----BEGIN"):
		return nil, errors.New("--signing-key takes the name of a file, not the key itself")
	}
	signing := f.signing
	signing.Algorithm = cmp.Or(signing.Algorithm, algorithm)
	if signing.Key, err = new(secret.Resolver).Value(ctx, key); err != nil {
		return nil, fmt.Errorf("read the signing key: %w", err)
	}
	return &signing, nil
}

// replaceFile never shows half a file, for a gateway may be watching it.
func replaceFile(name string, content []byte) error {
	temporary, err := os.CreateTemp(filepath.Dir(name), ".postern-*")
	if err != nil {
		return err
	}
	_, err = temporary.Write(content)
	err = errors.Join(err, temporary.Chmod(0o644), temporary.Close())
	if err == nil {
		err = os.Rename(temporary.Name(), name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temporary.Name()))
	}
	return nil
}

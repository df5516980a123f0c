package policies_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// htpasswd lets in the user ci, with the password hunter2.
const htpasswd = "ci:$2b$04$abcdefghijklmnopqrstuuV3duMsC0HpUex6N9qapiuOHHWkwRXVm\n"

// startRegistry runs the CNCF's registry, and gives its address.
func startRegistry(t *testing.T) string {
	t.Helper()
	program, err := exec.LookPath("docker-registry")
	if err != nil {
		sandboxtest.Missing(t, "Debian's docker-registry is not installed")
	}
	server, port := harness.New(t), sandboxtest.FreePort(t)
	server.Binary = program
	configuration := server.WriteFile(t, "config.yml", fmt.Sprintf(`
version: 0.1
storage: {inmemory: {}}
http: {addr: %q}
auth: {htpasswd: {realm: test, path: %q}}
`, loopback.Address(port), server.WriteFile(t, "htpasswd", htpasswd)))
	must.Succeed(t, server.Start(t, "serve", configuration).Await(t.Context(), loopback.Listening(port)))
	return loopback.Address(port)
}

// pushBundle lays out the artifact as OPA's manual has oras do it, and gives its digest.
func pushBundle(t *testing.T, host, file string) string {
	t.Helper()
	repository := must.Get(remote.NewRepository(host + "/team/policies"))(t)
	repository.PlainHTTP = true
	repository.Client = &auth.Client{Credential: auth.StaticCredential(host, auth.Credential{Username: "ci", Password: "hunter2"})}
	layer := must.Get(oras.PushBytes(t.Context(), repository, ocispec.MediaTypeImageLayerGzip, must.Get(os.ReadFile(file))(t)))(t)
	manifest := must.Get(oras.PackManifest(t.Context(), repository, oras.PackManifestVersion1_0, ocispec.MediaTypeImageConfig,
		oras.PackManifestOptions{Layers: []ocispec.Descriptor{layer}}))(t)
	must.Succeed(t, repository.Tag(t.Context(), manifest, "v1"))
	return manifest.Digest.String()
}

func TestABundleFromARealRegistry(t *testing.T) {
	t.Parallel()
	host, p := startRegistry(t), withPolicyFolder(t)
	p.Run(t, "bundle", "build", "src").Expect(t, 0)
	digest := pushBundle(t, host, filepath.Join(p.Dir, "bundle.tar.gz"))
	helper := p.WriteFile(t, "bin/docker-credential-test", "#!/bin/sh\necho '{\"Username\": \"ci\", \"Secret\": \"hunter2\"}'\n")
	must.Succeed(t, os.Chmod(helper, 0o700))
	p = p.With("PATH", filepath.Dir(helper))

	login := func(text string) string {
		return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(text)))
	}
	for _, c := range []struct {
		token, docker, reference string
		code                     int
		want                     string
	}{
		{"ci:hunter2", "{}", ":v1", 1, "[owned]"},
		{"ci:hunter2", login("ci:old"), "@" + digest, 1, "[owned]"},
		{"", login("ci:hunter2"), ":v1", 1, "[owned]"},
		{"", fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, host), ":v1", 1, "[owned]"},
		{"", "{}", ":v1", 3, "wants a user and a password; there is no policy token"},
		{"ci:hunter22", "{}", ":v1", 3, "401 Unauthorized; the policy token was used"},
		{"", login("ci:hunter22"), ":v1", 3, "401 Unauthorized; the login from Docker's config.json was used"},
		{"", login("hunter2"), ":v1", 3, "config.json could not be read"},
		{"", `{"credsStore": "absent"}`, ":v1", 3, "its credential helper failed"},
		{"ci:hunter2", "{}", ":v2", 3, "not found"},
	} {
		p.WriteFile(t, ".docker/config.json", c.docker)
		result := p.With("POSTERN_POLICY_TOKEN", c.token).Run(t, "check", "-f", "-", "--policies", "oci://"+host+"/team/policies"+c.reference)
		if strings.Contains(result.Expect(t, c.code, c.want).String(), "hunter2") {
			t.Errorf("a password is shown: %s", result)
		}
	}
}

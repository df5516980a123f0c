package policies_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"postern.dev/postern/policies/bundle"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// withPolicyFolder writes Rego of both versions, data, a template and a constraint, and things that do not belong in a bundle.
func withPolicyFolder(t *testing.T) harness.Postern {
	t.Helper()
	p := harness.New(t)
	p.Stdin = plainPod
	p.WriteFile(t, "src/old [v0].rego", "package old\n\ndeny[msg] { msg := sprintf(\"old %d\", [data.limits.big]) }\n")
	p.WriteFile(t, "src/new.rego", asWindowsSavesIt("package new\n\nwarn contains \"new\"\n"))
	p.WriteFile(t, "src/new_test.rego", "package new_test\n\ntest_it if true\n")
	p.WriteFile(t, "src/limits/data.yaml", "big: 8611686018427387904\n")
	p.WriteFile(t, "src/template.yaml", ownerTemplate)
	p.WriteFile(t, "src/constraint.yaml", ownerConstraint("Pod")+"---\n{apiVersion: v1, kind: Secret, stringData: {a: hunter2}}")
	p.WriteFile(t, "src/fixtures/pod.yaml", plainPod)
	return p
}

func writeKeys(t *testing.T, p harness.Postern, name string, key crypto.Signer) {
	t.Helper()
	private, public := must.Get(x509.MarshalPKCS8PrivateKey(key))(t), must.Get(x509.MarshalPKIXPublicKey(key.Public()))(t)
	p.WriteFile(t, name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	p.WriteFile(t, name+".pub", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
}

func TestABundleJudgesAsItsFolderDoes(t *testing.T) {
	t.Parallel()
	p := withPolicyFolder(t)
	var built struct{ Files []string }
	p.Run(t, "bundle", "build", "src", "-o", "json").Expect(t, 0).Decode(t, &built)
	diff := cmp.Diff([]string{".manifest", "constraint.yaml", "data.json", "new.rego", "old [v0].rego", "template.yaml"}, built.Files)
	if diff != "" {
		t.Error(diff)
	}
	fromFolder := p.Run(t, "check", "-f", "-", "--policies", "src").Expect(t, 1, "old 8611686018427387904", "[new] new", "[owned]")
	sameText(t, fromFolder.Stdout, p.Run(t, "check", "-f", "-", "--policies", "bundle.tar.gz").Expect(t, 1).Stdout)

	archive := must.Get(os.ReadFile(filepath.Join(p.Dir, "bundle.tar.gz")))(t)
	for name, content := range must.Get(bundle.ReadArchive(archive))(t) {
		if bytes.Contains(content, []byte("hunter2")) {
			t.Errorf("%s holds the Secret that shared a file with a constraint", name)
		}
	}
	p.Run(t, "bundle", "build", "src", "--out", "again.tar.gz").Expect(t, 0)
	if !bytes.Equal(archive, must.Get(os.ReadFile(filepath.Join(p.Dir, "again.tar.gz")))(t)) {
		t.Error("the same folder gave other bytes")
	}
}

func TestASignedBundleNeedsItsKey(t *testing.T) {
	t.Parallel()
	p := withPolicyFolder(t).With("SHARED", "a secret that is thirty-two bytes")
	writeKeys(t, p, "ours", must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t))
	writeKeys(t, p, "theirs", must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t))
	check := func(flags ...string) harness.Result {
		return p.Run(t, append([]string{"check", "-f", "-", "--policies", "bundle.tar.gz"}, flags...)...)
	}
	p.Run(t, "bundle", "build", "src", "--signing-key", "ours.key", "--signing-algorithm", "ES256", "--signing-scope", "prod").Expect(t, 0,
		"signed: true")
	check("--policy-key", "ours.pub", "--policy-key-algorithm", "ES256", "--policy-key-scope", "prod").Expect(t, 1, "[owned]")
	check("--policy-key", "theirs.pub", "--policy-key-algorithm", "ES256", "--policy-key-scope", "prod").Expect(t, 2, "signature is not valid")
	check().Expect(t, 2, "no key to verify it")

	p.Run(t, "bundle", "build", "src", "--signing-hmac-key", "env:SHARED").Expect(t, 0)
	check("--policy-hmac-key", "env:SHARED").Expect(t, 1, "[owned]")
}

func TestStockOPAVerifiesAndRunsABundle(t *testing.T) {
	t.Parallel()
	opa := sandboxtest.Program(t, programs.OPA)
	p := withPolicyFolder(t)
	writeKeys(t, p, "ours", must.Get(rsa.GenerateKey(rand.Reader, 2048))(t))
	writeKeys(t, p, "theirs", must.Get(rsa.GenerateKey(rand.Reader, 2048))(t))
	p.Run(t, "bundle", "build", "src", "--signing-key", "ours.key").Expect(t, 0)
	run := func(arguments ...string) (string, error) {
		command := exec.CommandContext(t.Context(), opa, arguments...)
		command.Dir = p.Dir
		output, err := command.CombinedOutput()
		return string(output), err
	}
	verify := []string{"build", "--bundle", "bundle.tar.gz", "--signing-key", "ours.key", "--verification-key"}
	if output, err := run(append(verify, "ours.pub", "--output", "verified.tar.gz")...); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if output, err := run(append(verify, "theirs.pub", "--output", "verified.tar.gz")...); err == nil {
		t.Errorf("OPA took another key: %s", output)
	}
	output, err := run("eval", "--bundle", "bundle.tar.gz", "--format", "raw", "data.old.deny | data.new.warn")
	if err != nil || strings.TrimSpace(output) != `["new","old 8611686018427387904"]` {
		t.Errorf("%v: %s", err, output)
	}
}

func TestABadBuildLeavesTheLastBundle(t *testing.T) {
	t.Parallel()
	p := withPolicyFolder(t)
	writeKeys(t, p, "ec", must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t))
	last := p.WriteFile(t, "bundle.tar.gz", "the last one")
	p.WriteFile(t, "empty/README.md", "")
	p.WriteFile(t, "bad/bad.rego", "package bad\n\ndeny contains http.send({})\n")
	for want, arguments := range map[string][]string{
		"bad/bad.rego:3: http.send":    {"bad"},
		"holds no Rego":                {"empty"},
		"gone: no such file":           {"gone"},
		"the key is not one for RS256": {"src", "--signing-key", "ec.key"},
		"not a PEM key":                {"src", "--signing-key", "ec.key", "--signing-algorithm", "HS256"},
		"is not an algorithm":          {"src", "--signing-key", "ec.key", "--signing-algorithm", "none"},
		"read the signing key":         {"src", "--signing-key", "gone.key"},
		"signing needs":                {"src", "--signing-scope", "prod"},
		"--signing-key is empty":       {"src", "--signing-key", ""},
	} {
		p.Run(t, append([]string{"bundle", "build"}, arguments...)...).Expect(t, 2, want)
	}
	p.Run(t, "bundle", "biuld").Expect(t, 2, "biuld")
	sameText(t, "the last one", string(must.Get(os.ReadFile(last))(t)))
}

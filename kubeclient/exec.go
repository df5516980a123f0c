package kubeclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/term"

	"postern.dev/postern/internal/identity/terminal"
)

// Exec is a credential plugin, as a kubeconfig describes it.
type Exec struct {
	// APIVersion is client.authentication.k8s.io/v1, the default, or /v1beta1.
	APIVersion string   `json:"apiVersion,omitempty"`
	Command    string   `json:"command"`
	Args       []string `json:"-"`
	// Env holds NAME=value pairs to add. Like Args, it can hold secrets and is not serialised.
	Env []string `json:"-"`
	// InteractiveMode is Never, IfAvailable (the default) or Always.
	InteractiveMode    string `json:"interactiveMode,omitempty"`
	ProvideClusterInfo bool   `json:"provideClusterInfo,omitempty"`
	InstallHint        string `json:"installHint,omitempty"`
}

type execCredential struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		Interactive bool               `json:"interactive"`
		Cluster     *kubeconfigCluster `json:"cluster,omitempty"`
	} `json:"spec"`
	Status struct {
		Token  string    `json:"token"`
		Cert   string    `json:"clientCertificateData"`
		Key    string    `json:"clientKeyData"`
		Expiry time.Time `json:"expirationTimestamp"`
	} `json:"status,omitzero"`
}

func (e *Exec) run(ctx context.Context, config Config) (credential, error) {
	input, err := e.input(config)
	if err != nil {
		return credential{}, fmt.Errorf("plugin %s: %w", e.Command, err)
	}
	info, _ := json.Marshal(input) // strings, booleans and bytes always encode
	command := exec.CommandContext(ctx, e.Command, e.Args...)
	command.Env = append(append(os.Environ(), e.Env...), "KUBERNETES_EXEC_INFO="+string(info))
	command.Stderr = os.Stderr // plugins print sign-in instructions there
	command.WaitDelay = time.Second
	if input.Spec.Interactive {
		command.Stdin = os.Stdin
	}
	defer terminal.Borrow(ctx)()
	output, err := command.Output()
	if errors.Is(err, exec.ErrNotFound) && e.InstallHint != "" {
		err = fmt.Errorf("%w: %s", err, e.InstallHint)
	}
	var answer credential
	if err == nil {
		answer, err = parseExecOutput(output, input.APIVersion)
	}
	if err != nil {
		return credential{}, fmt.Errorf("plugin %s: %w", e.Command, err)
	}
	return answer, nil
}

func (e *Exec) input(config Config) (execCredential, error) {
	input := execCredential{APIVersion: cmp.Or(e.APIVersion, "client.authentication.k8s.io/v1"), Kind: "ExecCredential"}
	input.Spec.Interactive = e.InteractiveMode != "Never" && term.IsTerminal(int(os.Stdin.Fd()))
	if e.InteractiveMode == "Always" && !input.Spec.Interactive {
		return input, errors.New("it needs a terminal, and standard input is not one")
	}
	if !e.ProvideClusterInfo {
		return input, nil
	}
	roots, err := dataOrFile(config.CAData, config.CAFile)
	input.Spec.Cluster = &kubeconfigCluster{
		Server: config.Server, ServerName: config.ServerName, CAData: roots,
		SkipVerify: config.InsecureSkipVerify, ProxyURL: config.ProxyURL,
	}
	return input, err
}

func parseExecOutput(output []byte, apiVersion string) (credential, error) {
	var answer execCredential
	// The parser's own error could quote the token.
	if json.Unmarshal(output, &answer) != nil || answer.Kind != "ExecCredential" {
		return credential{}, errors.New("its output is not an ExecCredential")
	}
	if answer.APIVersion != apiVersion {
		return credential{}, fmt.Errorf("it answered in %s, not %s", answer.APIVersion, apiVersion)
	}
	status := answer.Status
	result := credential{token: status.Token, expiry: status.Expiry}
	if status.Cert == "" && status.Key == "" {
		if status.Token == "" {
			return credential{}, errors.New("it gave neither a token nor a certificate")
		}
		return result, nil
	}
	cert, err := tls.X509KeyPair([]byte(status.Cert), []byte(status.Key))
	result.cert = &cert
	return result, err
}

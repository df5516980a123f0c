package programs

// Program is something that the sandbox, a test or a developer's task runs.
type Program struct {
	Name string

	aliases []string // other names that it has on PATH
	conda   []string // the conda-forge packages that provide it
	python  string   // "module:function", to be called instead of conda-forge's launcher
	npm     string   // the npm package that provides it, as name@version

	goModule, goVersion string
	goPackage           string // the main package, within goModule
	controlPlane        bool   // compiled from the embedded go.mod, for `go install` cannot
	compileTime         string // roughly, on two cores
}

const kubernetesVersion = "v1.37.2" // as in controlplane.mod

// The control plane.
var (
	Etcd = Program{
		Name: "etcd", conda: []string{"etcd"},
		goModule: "go.etcd.io/etcd/server/v3", goVersion: kubernetesVersion, controlPlane: true, compileTime: "2 minutes",
	}
	APIServer = Program{
		Name: "kube-apiserver", conda: []string{"kubernetes-server>=1.34"}, compileTime: "2 to 8 minutes",
		goModule: "k8s.io/kubernetes", goVersion: kubernetesVersion, goPackage: "cmd/kube-apiserver", controlPlane: true,
	}
	ControllerManager = Program{
		Name: "kube-controller-manager", conda: APIServer.conda, compileTime: "8 minutes",
		goModule: "k8s.io/kubernetes", goVersion: kubernetesVersion, goPackage: "cmd/kube-controller-manager", controlPlane: true,
	}
)

// What the tests run beside the control plane.
var (
	Redis          = Program{Name: "redis-server", conda: []string{"redis-server"}}
	Kubectl        = Program{Name: "kubectl", conda: []string{"kubernetes-client"}}
	Helm           = Program{Name: "helm", conda: []string{"kubernetes-helm"}}
	CfnLint        = Program{Name: "cfn-lint", conda: []string{"cfn-lint", "python=3.12"}, python: "cfnlint.runner:main"}
	Kyverno        = Program{Name: "kyverno", conda: []string{"kyverno-cli=1.17.1"}}
	Chromium       = Program{Name: "chromium", aliases: []string{"chromium-browser", "google-chrome"}}
	LambdaEmulator = Program{
		Name: "aws-lambda-rie", goPackage: "cmd/aws-lambda-rie", compileTime: "a minute",
		goModule: "github.com/aws/aws-lambda-runtime-interface-emulator", goVersion: "v0.0.0-20261030222936-bef5c4ba774d",
	}
	Kro = Program{
		Name:     "kro-controller",
		goModule: "github.com/kubernetes-sigs/kro", goVersion: "v0.9.4", goPackage: "cmd/controller", compileTime: "5 minutes",
	}
	Gatekeeper = Program{
		Name: "gatekeeper-server", goModule: "github.com/open-policy-agent/gatekeeper/v3", goVersion: "v3.23.1", compileTime: "6 minutes",
	}
)

// What a real node runs besides Debian's containerd. Kubernetes' other programs are taken from beside the kubelet.
var (
	Kubelet = Program{Name: "kubelet", conda: APIServer.conda}
	CoreDNS = Program{Name: "coredns", conda: []string{"coredns"}}
	Traefik = Program{Name: "traefik", conda: []string{"traefik"}}
)

// Conftest is the oracle for the Rego that was written for it.
var Conftest = Program{Name: "conftest", conda: []string{"conftest"}}

// Pepr is what the test of the cut-over moves away from. Its package holds the library that a module runs on.
var Pepr = Program{Name: "pepr", npm: "pepr@1.1.4"}

// GolangciLint is pinned, so that a new release cannot fail an old commit.
var GolangciLint = Program{
	Name: "golangci-lint", conda: []string{"golangci-lint=2.12.2"},
	goModule: "github.com/golangci/golangci-lint/v2", goVersion: "v2.12.2", goPackage: "cmd/golangci-lint", compileTime: "4 minutes",
}

// OPA formats and checks Rego. When it is compiled, it is the version that Postern embeds.
var OPA = Program{
	Name: "opa", conda: []string{"opa>=1.17"},
	goModule: "github.com/open-policy-agent/opa", goVersion: "v1.23.3", compileTime: "3 minutes",
}

// OPAServer is a peer that benchmarks measure against. It is always compiled, so that its version is known.
var OPAServer = Program{Name: "opa-server", goModule: OPA.goModule, goVersion: OPA.goVersion, compileTime: OPA.compileTime}

// Named returns the program of that name.
func Named(name string) (Program, bool) {
	for _, p := range []Program{
		Etcd, APIServer, ControllerManager, Kubelet, CoreDNS, Traefik,
		Redis, Kubectl, Helm, CfnLint, Chromium, LambdaEmulator, Kro, Kyverno,
		GolangciLint, OPA, Conftest, Gatekeeper, OPAServer, Pepr,
	} {
		if p.Name == name {
			return p, true
		}
	}
	return Program{}, false
}

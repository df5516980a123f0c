version: "3"

silent: true

includes:
  release: {taskfile: infra/Taskfile.yml, optional: true, flatten: true}
  bench: {taskfile: tests/bench/Taskfile.yml, optional: true, flatten: true}

vars:
  # -trimpath on every call keeps to one set of entries in the build cache, which clones share.
  GO_FLAGS: -trimpath
  # All but the tests are built without cgo, as a release is, and so share compiled packages. With cgo, Kustomize's import
  # of package plugin makes the linker keep every symbol. The tests need cgo for the race detector.
  NO_CGO: CGO_ENABLED=0
  TESTENV: bin/testenv

env:
  AWS_EC2_METADATA_DISABLED: "true"

tasks:
  default:
    cmd: ./task --list

  demo:
    desc: "Watch Postern at work in a sandbox; for your own manifests: ./task demo -- PATH"
    deps: [binary]
    dir: "{{.USER_WORKING_DIR}}"
    cmds:
      - "{{.NO_CGO}} go build -C {{q .ROOT_DIR}} {{.GO_FLAGS}} -o bin/demo ./examples/demo"
      - "{{q .ROOT_DIR}}/bin/demo -root {{q .ROOT_DIR}} {{.CLI_ARGS}}"

  test:
    desc: "Run the tests; for only some: ./task test -- ./plan -run TestName"
    deps: [binary, testenv]
    vars:
      RACE: {sh: 'if [ "$(go env CGO_ENABLED)" = 1 ]; then echo -race; fi'}
    env:
      SANDBOX_BINARY: "{{.ROOT_DIR}}/bin/postern"
    cmds:
      - |
        if [ -z "{{.RACE}}" ]; then
          echo "notice: the race detector is off, because it needs cgo and a C compiler" >&2
          [ "$CI" != true ]
        fi
      - |
        if [ ! -d ../shared ]; then
          echo "notice: tests on other projects' manifests will be skipped, because there is no ../shared" >&2
          [ "$CI" != true ]
        fi
      - |
        if [ -z "$KUBESCAPE_LIBRARY" ]; then
          echo "notice: tests on Kubescape's library will be skipped, because KUBESCAPE_LIBRARY names no checkout" >&2
        fi
        if [ -z "$GATEKEEPER_LIBRARY" ]; then
          echo "notice: tests on Gatekeeper's library will be skipped, because GATEKEEPER_LIBRARY names no checkout" >&2
        fi
      - "{{.TESTENV}} install redis-server conftest kubectl helm cfn-lint chromium aws-lambda-rie kro-controller gatekeeper-server kyverno pepr"
      - "{{.TESTENV}} node"
      # The tests of a release need Helm compiled, which in a busy run could outlast their timeout.
      - "{{if not .CLI_ARGS}}{{.NO_CGO}} go run {{.GO_FLAGS}} ./infra/release helm -platforms {{OS}}/{{ARCH}}{{end}}"
      # Most tests wait for the cluster, so more of them run at once than there are cores.
      - '{{.TESTENV}} sandbox go test {{.GO_FLAGS}} {{.RACE}} -count=1 -p=4 -parallel=8 -timeout=20m {{.CLI_ARGS | default "./..."}}'

  test:cold:
    desc: Run the README's commands with only Go and an empty program cache; compiles Kubernetes
    env: {SANDBOX_COLD: "true"}
    cmd: go test {{.GO_FLAGS}} -count=1 -timeout=90m -v -run TestWithOnlyGo ./tests/gateway

  sandbox:
    desc: Keep a sandbox running for `go test` to share, and print the variable for that
    deps: [testenv]
    cmd: "{{.TESTENV}} sandbox"

  lint:
    desc: Check the format and the sense of all Go and Rego
    cmds: [{task: "lint:go"}, {task: "lint:rego"}]

  lint:go:
    deps: [testenv]
    env: {GOFLAGS: "{{.GOFLAGS}} {{.GO_FLAGS}}"}
    cmds:
      - |
        unformatted=$(gofmt -l .)
        [ -z "$unformatted" ] || { echo "run ./task fmt for: $unformatted" >&2; exit 1; }
      - "{{.NO_CGO}} go vet {{.GO_FLAGS}} ./..."
      - 'linter=$({{.TESTENV}} path golangci-lint) && {{.NO_CGO}} "$linter" run ./...'

  lint:rego:
    deps: [testenv]
    vars: &rego
      # Rego under testdata may be broken, or in the old syntax, on purpose.
      REGO: policies/builtin examples/policies
    cmd: |
      opa=$({{.TESTENV}} path opa) &&
        "$opa" fmt --list --fail {{.REGO}} &&
        "$opa" check --strict --ignore '*.yaml' --ignore '*.json' {{.REGO}}

  fmt:
    desc: Format all Go and Rego
    deps: [testenv]
    vars: *rego
    cmds:
      - gofmt -w .
      - 'opa=$({{.TESTENV}} path opa) && "$opa" fmt --write {{.REGO}}'

  binary:
    desc: Build bin/postern for this machine, static and stripped like a release
    run: once
    cmds:
      - echo "building bin/postern (the first time, about 3 minutes on two cores)" >&2
      - "{{.NO_CGO}} go build {{.GO_FLAGS}} -ldflags='-s -w' -o bin/postern ./cmd/postern"

  which:
    desc: Print the path of the Task that ./task runs
    cmd: echo {{q .TASK_EXE}}

  testenv:
    internal: true
    run: once
    cmd: "{{.NO_CGO}} go build {{.GO_FLAGS}} -o {{.TESTENV}} ./tests/harness/testenv"

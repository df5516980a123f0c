version: "3"

tasks:
  bench:
    desc: "Measure Postern beside its peers and at ten times the usual size; for a part: ./task bench -- Growth"
    deps: [binary]
    env:
      SANDBOX_BINARY: "{{.ROOT_DIR}}/bin/postern"
    cmds:
      # One package at a time, so that none disturbs another's figures.
      - >-
        go test {{.GO_FLAGS}} -run '^$' -bench {{.CLI_ARGS | default "."}} -p=1 -timeout=90m -v
        ./tests/bench ./tests/bench/node ./tests/policies ./tests/store

  bench:record:
    desc: "Measure Postern beside its peers, and put the results in the manual; for one peer: ./task bench:record -- BesideOPA"
    deps: [binary]
    requires:
      vars: [GATEKEEPER_LIBRARY, KUBESCAPE_LIBRARY, KYVERNO_POLICIES]
    env:
      SANDBOX_BINARY: "{{.ROOT_DIR}}/bin/postern"
    cmds:
      # With CI set, a peer that is missing fails the run, instead of keeping its old figures.
      - CI=true BENCH_RECORD=true go test {{.GO_FLAGS}} -run '^$' -bench {{.CLI_ARGS | default "Beside"}} -timeout=90m -v ./tests/bench
      - task: bench:chart

  bench:chart:
    desc: Write the manual's table and chart of the comparison from tests/bench/results/results.json
    dir: "{{.ROOT_DIR}}"
    cmd: "{{.NO_CGO}} go run {{.GO_FLAGS}} ./tests/bench/results/draw"

version: "3"

tasks:
  bench:
    desc: "Measure Postern beside its peers and at ten times the usual size; for a part: ./task bench -- Growth"
    deps: [binary]
    env:
      SANDBOX_BINARY: "{{.ROOT_DIR}}/bin/postern"
    cmds:
      # One package at a time, so that none disturbs another's figures.
      - go test {{.GO_FLAGS}} -run '^$' -bench {{.CLI_ARGS | default "."}} -p=1 -timeout=90m -v ./tests/bench ./tests/policies ./tests/store

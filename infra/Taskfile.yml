version: "3"

tasks:
  build:
    desc: "Build the release in dist/: archives for Linux and macOS, Lambda zips and checksums; for options: ./task build -- -h"
    cmd: "{{.NO_CGO}} go run {{.GO_FLAGS}} ./infra/release build {{.CLI_ARGS}}"

  image:
    desc: "Build an OCI image tarball in dist/, with no Docker; for options: ./task image -- -h"
    cmd: "{{.NO_CGO}} go run {{.GO_FLAGS}} ./infra/release image {{.CLI_ARGS}}"

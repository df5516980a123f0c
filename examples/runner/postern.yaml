version: 1
runners:
  default:
    namespace: runs
    image: example.com/runner:1 # any image whose entry point is this folder's program
    args: [-listen, ":8080"]
    port: 8080
    resources:
      requests: {cpu: 50m, memory: 32Mi}
      limits: {memory: 64Mi}

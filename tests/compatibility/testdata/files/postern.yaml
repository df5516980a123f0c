# The test adds the forge. Nothing runs out for decades, so that the day of the test does not matter.
version: 1
sweepInterval: 876000h
runners:
  default: {namespace: default, image: "example.com/runner:1", idleTimeout: 200000h}
defaultBlueprint: {ttl: 876000h}
blueprints:
  shop:
    repo: acme/shop
    forge: hub
    path: deploy
    ttl: 876000h
  demo:
    shared: [platform]
    url: {host: "{{ postern.id }}.preview.example.com"}
    resourceQuota: {hard: {pods: "20"}}
    copySecrets: [registry]
    grace: {image: 20m}
    ttl: 876000h

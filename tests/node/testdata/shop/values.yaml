image: localhost/busybox:1
redisImage: localhost/redis:1
host: "{{ postern.namespace }}.preview.example.com"
stock: "stock for pull request {{ postern.pr }}"

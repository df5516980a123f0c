# METADATA
# scope: subpackages
# description: Every built-in rule sees Pods, their ephemeral containers, and each kind that holds a pod template.
# custom:
#   category: Pod Security
#   ratchet: true
#   match:
#     groups: ["", apps, batch]
#     kinds: [Pod, PodTemplate, ReplicationController, ReplicaSet, Deployment, StatefulSet, DaemonSet, Job, CronJob]
#     subresources: ["", ephemeralcontainers]
#     operations: [CREATE, UPDATE]
package builtin

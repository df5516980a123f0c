package lib.workload

resource := input.review.object if input.review

else := input

containers contains container if some container in resource.spec.containers

containers contains container if some container in resource.spec.template.spec.containers

# METADATA
# title: Ingress hosts are unique
# custom:
#   match: {kinds: [Ingress], groups: [networking.k8s.io], operations: [CREATE]}
#   inventory: [networking.k8s.io/v1/Ingress]
package hosts

import data.lib.words

deny contains sprintf("%s %s {{ and braces stay }}", [host, words.taken]) if {
	host := input.request.object.spec.rules[_].host
	data.inventory.namespace[namespace]["networking.k8s.io/v1"].Ingress[_].spec.rules[_].host == host
	namespace != input.request.namespace
}

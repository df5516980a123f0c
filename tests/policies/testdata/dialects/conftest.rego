# METADATA
# custom:
#   match:
#     kinds: [Pod]
package conftest

violation contains "not pinned" if {
	some container in input.spec.containers
	endswith(container.image, "latest")
}

# METADATA
# title: No node ports
# custom:
#   owner: networking
package network.services

violation_node_port := [{"msg": sprintf("%s opens a node port", [input.metadata.name])}] if input.spec.type == "NodePort"

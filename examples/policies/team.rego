# METADATA
# title: Pods name their team
# custom:
#   match: {kinds: [Pod], operations: [CREATE]}
package team

_path := ["metadata", "labels", "example.com/team"]

_team := object.get(input.request.object, _path, "")

patch contains {"op": "add", "path": _path, "value": "unknown"} if _team == ""

# Mutation comes first, so this sees the label that the patch added.
warn contains "set the label example.com/team" if _team == "unknown"

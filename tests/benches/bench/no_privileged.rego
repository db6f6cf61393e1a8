# The rule of std:no-privileged for a Pod. OPA answers a POST to / with data.system.main.
package system

main := {
	"apiVersion": object.get(input, "apiVersion", "admission.k8s.io/v1"),
	"kind": "AdmissionReview",
	"response": object.union({"uid": input.request.uid}, verdict),
}

default verdict := {"allowed": true}

verdict := {"allowed": false, "status": {"code": 403, "message": concat("; ", denials)}} if {
	count(denials) > 0
}

denials contains sprintf("container %s is privileged", [container.name]) if {
	some list in ["containers", "initContainers", "ephemeralContainers"]
	some container in input.request.object.spec[list]
	container.securityContext.privileged
}

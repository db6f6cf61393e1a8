//! Gatekeeper's, Kubewarden's and Kubernetes' own policies.

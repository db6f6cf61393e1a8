apiVersion: v2
name: tollgate
description: An admission webhook server whose policies are WebAssembly modules
type: application
version: 0.1.0
appVersion: 0.1.0
# Webhook entries use matchConditions.
kubeVersion: ">=1.28.0-0"

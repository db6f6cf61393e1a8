apiVersion: v2
name: tollgate
description: An admission webhook server whose policies are WebAssembly modules
type: application
version: 0.2.0
appVersion: 0.2.0
# Webhook entries use matchConditions.
kubeVersion: ">=1.28.0-0"

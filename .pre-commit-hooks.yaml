# A changed template or values file is no manifest, so the hooks take their paths from `args`.
- id: tollgate-check
  name: tollgate check
  description: Check manifests, charts and kustomizations against admission policies
  entry: tollgate check
  language: system
  pass_filenames: false
  files: '(\.(ya?ml|json|tpl|tgz|env|wasm|rego)|Kustomization)$'
- id: tollgate-test
  name: tollgate test
  description: Run the tests of admission policies
  entry: tollgate test
  language: system
  pass_filenames: false
  files: '\.(ya?ml|json|wasm|rego)$'

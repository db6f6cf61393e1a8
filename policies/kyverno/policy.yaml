apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: kyverno}
spec:
  module: std:kyverno
  rules: [{apiGroups: [""], resources: [pods], operations: [CREATE, UPDATE]}]
  settings:
    rules:
      - name: team-label
        match: {resources: {kinds: [Pod]}}
        validate:
          message: "{{ request.object.metadata.name }} needs the label team"
          pattern: {metadata: {labels: {team: "?*"}}}

groups:
  - name: tollgate
    rules:
      - alert: TollgatePolicyFaulting
        expr: sum by (namespace, policy, cause) (rate(tollgate_faults_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The policy {{ $labels.policy }} fails to decide ({{ $labels.cause }})"
      - alert: TollgatePaused
        expr: max by (namespace, phase) (tollgate_paused) == 1
        labels: {severity: critical}
        annotations:
          summary: "Tollgate's webhooks that {{ $labels.phase }} are paused, so their policies are not enforced"
      - alert: TollgateOverloaded
        expr: sum by (namespace) (rate(tollgate_http_requests_total{code="429"}[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Tollgate is turning requests away
      - alert: TollgatePartDown
        expr: min by (namespace, part) (tollgate_part_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tollgate reports {{ $labels.part }} as down; /health says why"
      - alert: TollgateLookupStale
        expr: max by (namespace, kind) (tollgate_lookup_staleness_seconds) > 15
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The cache of {{ $labels.kind }} no longer follows the cluster, so look-ups in it fault"
      - alert: TollgateLogLinesDropped
        expr: sum by (namespace) (rate(tollgate_log_lines_dropped_total[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Tollgate's log is not read as fast as it is written
      - alert: TollgateNoLeader
        expr: max by (namespace) (tollgate_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica renews certificates or registers webhooks
      - alert: TollgateCertificateExpiring
        expr: min by (namespace) (tollgate_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Tollgate's serving certificate expires within a week
      - alert: TollgatePolicySlow
        expr: histogram_quantile(0.99, sum by (namespace, policy, le) (rate(tollgate_evaluation_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The policy {{ $labels.policy }} takes over 250 ms on one request in a hundred"

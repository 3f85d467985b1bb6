apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fedid
  # kube-prometheus-stack reads only objects that carry the name of its Helm release.
  labels: {release: kube-prometheus-stack}
spec:
  groups:
    - name: fedid
      rules:
        - alert: FedidDown
          expr: up{job="fedid"} == 0 or absent(up{job="fedid"})
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: A party doesn't answer on its health port. Read its log.
        - alert: FedidNotReady
          expr: fedid_ready == 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: A party lacks the keys, can't reach another party or can't write to its disk. Run `fedid status`.
        - alert: FedidFederationProblem
          expr: fedid_problems > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Some agency may be unable to enrol or check. Run `fedid status`.
        - alert: FedidDataAtRisk
          # A counter first appears at 1, which increase() doesn't see.
          expr: |
            increase(fedid_refusals_total{reason=~"DATA_CORRUPT|DISK_FULL"}[15m]) > 0
            or (fedid_refusals_total{reason=~"DATA_CORRUPT|DISK_FULL"} unless fedid_refusals_total offset 15m)
          labels: {severity: critical}
          annotations:
            summary: A call failed with {{ $labels.reason }}. Check the party's volume.
        - alert: FedidCallsFailing
          expr: |
            sum without (reason) (
              rate(fedid_refusals_total{reason=~"INTERNAL|OVERLOADED|PARTY_UNAVAILABLE|TIMED_OUT"}[10m])
            ) / rate(fedid_rpc_seconds_count[10m]) > 0.05
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Over 5% of {{ $labels.method }} calls fail through no fault of the caller.
        - alert: FedidCallsDenied
          expr: |
            sum without (method) (increase(fedid_refusals_total{
              reason=~"UNAUTHENTICATED|ROLE_DENIED|POLICY_DENIED|QUOTA_EXCEEDED|SIGNATURE_INVALID|TICKET_INVALID"
            }[15m])) > 20
          labels: {severity: warning}
          annotations:
            summary: Someone keeps being refused with {{ $labels.reason }}. Read the party's log.
        - alert: FedidChecksSlow
          expr: histogram_quantile(0.95, rate(fedid_rpc_seconds_bucket{method=~"Verify|Search"}[10m])) > 16
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: One check in twenty takes over 16 seconds. See fedid_stage_seconds for where.
        - alert: FedidQueueLong
          expr: avg_over_time(fedid_queue_length[10m]) > 16
          labels: {severity: warning}
          annotations:
            summary: The matcher's queue is over half its default limit. Give it more cores.
        - alert: FedidCertificateExpiring
          expr: fedid_certificate_expiry_timestamp_seconds - time() < 14 * 86400
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A party's certificate expires within 14 days and hasn't been renewed.
        - alert: FedidEpochOld
          expr: fedid_epoch_age_seconds > 90 * 86400
          labels: {severity: warning}
          annotations:
            summary: The keys are over 90 days old. Run `fedid keys rotate`.

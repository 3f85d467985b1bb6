"""The Prometheus metrics. Label values are constants or agency names, and never text from a request."""

from prometheus_client import Counter, Gauge, Histogram

_LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)

RPC_SECONDS = Histogram("fedid_rpc_seconds", "Time to answer an RPC", ["method"], buckets=_LATENCY_BUCKETS)
STAGE_SECONDS = Histogram(
    "fedid_stage_seconds", "Time in one stage of the work", ["stage"], buckets=_LATENCY_BUCKETS
)
RPC_ERRORS = Counter("fedid_refusals", "RPCs that ended in an error", ["method", "reason"])
READY = Gauge("fedid_ready", "1 while the party can serve")
CERTIFICATE_EXPIRY = Gauge("fedid_certificate_expiry_timestamp_seconds", "When the certificate expires")
QUEUE_LENGTH = Gauge("fedid_queue_length", "Checks waiting or running at the matcher")
GALLERY_RECORDS = Gauge("fedid_gallery_records", "Records in a gallery", ["agency"])
EPOCH_AGE_SECONDS = Gauge("fedid_epoch_age_seconds", "Time since the active epoch was activated")
PROBLEM_COUNT = Gauge("fedid_problems", "Problems that `fedid status` would list")

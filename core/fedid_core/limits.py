"""Size and time limits that are shared between modules or parties.

A limit that only one module enforces is usually defined in that module, and the limits on a person's text are
in `fedid.identifiers` and `fedid.documents`. docs/errors.md lists the limits that callers can reach.
"""

# Requests from an agency's system.
MAX_PHOTO_BYTES = 32 << 20
MAX_PHOTO_PIXELS = 120_000_000
MAX_PHOTO_SIDE = 65_535
MAX_PHOTO_DECODING_BYTES = 700_000_000
"""Memory for decoding one photo. A format that needs more memory per pixel gets a lower pixel limit."""
MAX_PDF_SECONDS = 4
"""CPU time for rendering the first page of a PDF."""
MAX_NOTE_CHARACTERS = 5_000
MAX_DELETE_IDS = 10_000
MAX_RESOLVE_REFERENCES = 10_000
MAX_RECHECK_RECEIPTS = 1_000
MAX_LISTED_IDS = 100_000
"""Record ids in one response from a node."""
MAX_JSON_VALUES = 10 * MAX_LISTED_IDS
"""Bounds memory use: a body of empty JSON objects takes twenty times its size once it is parsed."""
MAX_SYNC_REMOVAL_FRACTION = 0.1
"""A sync that would delete more of the gallery than this must be confirmed."""
MAX_DUPLICATE_PAIRS = 200_000
"""Pairs that one scan for duplicates may return."""

# Communication between the parties.
MAX_PKI_FILE_BYTES = 1 << 20
"""The size of a join request or of a certificate file."""
CHUNK_BYTES = 2 << 20
MAX_MESSAGE_BYTES = 64 << 20
TICKET_TTL_SECONDS = 600
IDEMPOTENCY_TTL_SECONDS = 7 * 24 * 3600
HEARTBEAT_INTERVAL_SECONDS = 1.0
OFFLINE_TIMEOUT_SECONDS = 5.0
RETRY_INTERVAL_SECONDS = 0.3
DRAIN_TIMEOUT_SECONDS = 25.0
MAX_CALLS_PER_CALLER = 64
MAX_CONCURRENT_CALLS = 1024
IDLE_TIMEOUT_SECONDS = 20.0
"""How long a party waits for the next message of a request."""
MAX_CLOCK_SKEW_SECONDS = 30.0
"""A party's clock is reported as a problem if it differs from the authority's by more than this."""
CERTIFICATE_WARNING_DAYS = 14
"""A certificate that expires sooner is reported as a problem. The alert in deploy/ uses the same value."""
MIGRATION_RETRY_SECONDS = 10.0
"""The interval at which a node retries loading a migration's bundle and uploads the completed tiles."""
MAX_BUNDLE_NAME_CHARACTERS = 64

# The matcher.
STALE_GALLERY_TIMEOUT_SECONDS = 5.0
"""How long a check waits for the matcher to receive the gallery version in its ticket."""
ERASURE_DEADLINE_SECONDS = 120.0
"""The maximum time for which the index retains data derived from a replaced tile."""
INTEGRITY_CHECK_INTERVAL_SECONDS = 30.0
"""The minimum interval between two integrity checks of one agency's gallery."""
MAX_BATCH_BLOCKS = 48
"""Batch index blocks that one worker stores. A block covers one plane of one tile, and takes 84 MB."""
BATCH_BLOCK_TTL_SECONDS = 600.0
BATCH_MIN_FREE_DISK_BYTES = 2 << 30
"""Disk space that batch index blocks must leave free for enrolments."""

# Input files.
MAX_COLUMNS = 16_384
"""The column limit of an Excel sheet."""
MAX_ROW_CHARACTERS = 16 << 20
"""Large enough for an unused column of notes or of encoded scans."""
MAX_REPEATED_CELLS = 100_000
"""Cells that an OpenDocument sheet produces by declaring a row as repeated. Blank rows are not counted."""
MAX_COMPRESSION_RATIO = 200
"""Decompressed size over compressed size. It applies only above COMPRESSION_CHECK_MIN_BYTES of output."""
COMPRESSION_CHECK_MIN_BYTES = 128 << 20
MAX_READER_MEMORY_BYTES = 768 << 20
"""The memory limit of the subprocess that reads a workbook or a Parquet file."""

"""The node's configuration file."""

from pathlib import Path

from pydantic import PositiveInt

from fedid_core.settings import HostPort, PartySettings


class AgencySettings(PartySettings):
    """The agency's name comes from its certificate."""

    http_listen: HostPort | None = None
    """Serves the unary RPCs and paged lists as JSON, over the same mutual TLS. It is off if unset."""
    authority: HostPort
    matcher: HostPort
    secret: Path
    """The file of the root secret, which seals the node's records."""
    bundle: Path
    """The bundle's directory. Its encoders must be the federation's, now or before a migration."""
    next_bundle: Path | None = None
    """The directory of a migration's target bundle. A built-in bundle is found without this setting."""
    embedding_processes: PositiveInt = 8
    """The maximum number of processes for a bulk enrollment or a reconcile, capped at the core count."""

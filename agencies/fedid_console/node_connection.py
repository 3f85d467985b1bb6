"""The connection of office mode to the node, which outlives any one client certificate."""

from pathlib import Path

from fedid import Client


class NodeConnection:
    """Reconnects when the client certificate is renewed. Existing sessions keep their earlier client."""

    def __init__(self, agency_directory: Path) -> None:
        self._agency_directory = agency_directory
        self._certificate_and_client: tuple[bytes, Client] | None = None

    def get_client(self) -> Client:
        certificate = (self._agency_directory / "client/tls.crt").read_bytes()
        if not self._certificate_and_client or self._certificate_and_client[0] != certificate:
            self._certificate_and_client = certificate, Client.from_folder(self._agency_directory)
        return self._certificate_and_client[1]

"""The certificate of office mode. It is reloaded periodically, so renewal needs no restart."""

import asyncio
import ssl
from pathlib import Path

from fedid import FedidError, Reason
from fedid_core.monitoring.logs import log

RELOAD_INTERVAL_SECONDS = 60


def create_https_context(tls_directory: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    _load_certificate(context, tls_directory)
    return context


async def reload_certificate_periodically(context: ssl.SSLContext, tls_directory: Path) -> None:
    while True:
        await asyncio.sleep(RELOAD_INTERVAL_SECONDS)
        try:
            # A failed load leaves its context unusable, so a half-written pair is tried on a new one first.
            create_https_context(tls_directory)
            _load_certificate(context, tls_directory)
        except FedidError:
            log.warning("certificate_not_reloaded")


def _load_certificate(context: ssl.SSLContext, tls_directory: Path) -> None:
    try:
        context.load_cert_chain(tls_directory / "tls.crt", tls_directory / "tls.key")
    except OSError as error:
        message = f"Can't load tls.crt and tls.key from {tls_directory}: {error}"
        raise FedidError(Reason.CONFIG_INVALID, message) from None

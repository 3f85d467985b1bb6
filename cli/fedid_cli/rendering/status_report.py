"""The text and JSON output of `fedid status`."""

import time

from fedid.v1.common_pb2 import FederationStatus
from fedid_core import wire
from fedid_core.transport.identity import PeerCertificate

_ONLINE_LABELS = {True: "online ", False: "OFFLINE"}


def add_client_certificate(status: FederationStatus, client_certificate: PeerCertificate) -> None:
    """Add the expiry of `client_certificate`, since the authority never sees an agency's clients."""
    status.certificates_expire_at[str(client_certificate.identity)] = int(client_certificate.expires_at)
    if warning := wire.describe_expiry(
        str(client_certificate.identity), client_certificate.expires_at, time.time()
    ):
        status.problems.append(warning)


def _compute_certificate_days_left(status: FederationStatus) -> dict[str, int]:
    expiry_times = sorted(status.certificates_expire_at.items())
    return {party: wire.count_remaining_days(expires_at, time.time()) for party, expires_at in expiry_times}


def serialize_status(status: FederationStatus) -> dict[str, object]:
    """A count is null if the caller may not see it, or if it applies only during a migration."""
    fields = FederationStatus.Agency.DESCRIPTOR.fields
    defaults = {field.name: None if field.has_presence else field.default_value for field in fields}
    agencies = {
        agency.name: defaults | {field.name: value for field, value in agency.ListFields()}
        for agency in status.agencies
    }
    for agency_fields in agencies.values():
        del agency_fields["name"]
    scalar_fields = ("active_epoch", "active_since", "prepared_epoch", "retiring_epoch", "matcher_online")
    return {name: getattr(status, name) for name in scalar_fields} | {
        "matcher_device": status.matcher_device or None,
        "migrating_to": status.migrating_to or None,
        "migrated_to": status.migrated_to or None,
        "erasing": list(status.erasing),
        "agencies": agencies,
        "certificate_days_left": _compute_certificate_days_left(status),
        "problems": list(status.problems),
        "notes": list(status.notes),
    }


def format_status_lines(status: FederationStatus) -> list[str]:
    stages = {
        "active": status.active_epoch,
        "prepared": status.prepared_epoch,
        "retiring": status.retiring_epoch,
    }
    activities = [f"epoch {number} {stage}" for stage, number in stages.items() if number]
    if status.migrating_to:
        activities.append(f"migrating to {status.migrating_to}")
    device = f"device: {status.matcher_device}" if status.matcher_device else ""
    rows = [
        ("authority", f"online   {', '.join(activities)}"),
        ("matcher", f"{_ONLINE_LABELS[status.matcher_online]}  {device}"),
    ]
    for agency in status.agencies:
        first_line, *other_lines = _format_agency_lines(agency)
        rows.append((agency.name, f"{_ONLINE_LABELS[agency.online]}  {first_line}"))
        rows += [("", f"{'':7}  {text}") for text in other_lines]
    width = max(len(name) for name, _ in rows)
    days = ", ".join(
        f"{party} {day_count}" for party, day_count in _compute_certificate_days_left(status).items()
    )
    return [
        *(f"{name:{width}}  {text}".rstrip() for name, text in rows),
        "",
        f"Days left on certificates: {days}.",
        *status.notes,
        *(status.problems or ["All is well."]),
    ]


def _format_agency_lines(agency: FederationStatus.Agency) -> list[str]:
    gallery = (
        f"gallery version {agency.gallery_version}, {'searchable' if agency.searchable else 'NOT SEARCHABLE'}"
    )
    if not agency.HasField("records"):
        return [gallery]
    lines = [
        f"{gallery}, {agency.records:,} records ({agency.records_with_photo:,} with a photo)",
        f"quota: {agency.checks_used:,} of {agency.checks_quota:,} checks used in 24 hours",
    ]
    if agency.HasField("records_missing"):
        lines.append(
            f"migration: {agency.records_migrated:,} records done, {agency.records_missing:,} missing"
        )
    return lines

"""The staff members, in one sealed file. A certificate works only while it is listed here."""

import json
import threading
import time
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from cryptography import x509

from fedid.errors import FedidError, Reason
from fedid.formats import check_format
from fedid.v1 import agency_pb2 as pb
from fedid_agency.staff.actors import Actor, compute_name_key, validate_actor_name
from fedid_agency.staff.certificate_authority import StaffCertificateAuthority, read_requested_key
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret
from fedid_core.transport.identity import PeerCertificate

FORMAT_VERSION = 1
REGISTRY_FILE = "members.sealed"
MAX_STAFF_MEMBERS = 5_000


@dataclass(frozen=True, repr=False)
class _Membership:
    name: str
    roles: list[pb.StaffRole.ValueType]
    added_at: int
    certificate_pem: str
    tbs_fingerprint: str
    expires_at: int
    sponsor_fingerprints: list[str]
    """Those of the client certificate that added the member. Revoking it locks the member out too."""

    def to_message(self) -> pb.StaffMember:
        return pb.StaffMember(
            name=self.name, roles=self.roles, added_at=self.added_at, expires_at=self.expires_at
        )


class StaffRegistry:
    def __init__(self, agency: str, directory: Path, root_secret: RootSecret) -> None:
        self._path, self._root_secret = directory / REGISTRY_FILE, root_secret
        self.certificate_authority = StaffCertificateAuthority(agency, root_secret)
        self._write_lock = threading.Lock()
        self._members_by_fingerprint: dict[str, _Membership] = {}
        """Replaced as a whole on each change, so readers need no lock."""
        self.revision = 0
        """Rises with each removal. The authority remembers the highest, which reveals a rollback."""
        self.is_revision_confirmed = False
        if self._path.exists():
            document = json.loads(root_secret.unseal_data(self._path.read_bytes(), REGISTRY_FILE))
            check_format(document["format"], FORMAT_VERSION, "The staff registry")
            self.revision = document["revision"]
            self._index_members(_Membership(**fields) for fields in document["members"])

    def _index_members(self, members: Iterable[_Membership]) -> None:
        self._members_by_fingerprint = {member.tbs_fingerprint: member for member in members}

    def _save_members(self, members: Collection[_Membership], revision: int) -> None:
        document = json.dumps(
            {
                "format": FORMAT_VERSION,
                "revision": revision,
                "members": [asdict(member) for member in members],
            }
        )
        files.write_file(self._path, self._root_secret.seal_data(document.encode(), REGISTRY_FILE))
        self._index_members(members)
        self.revision = revision

    def _require_confirmed_revision(self) -> None:
        if not self.is_revision_confirmed:
            message = "The node can't confirm its staff list until it has reached the authority. Try again."
            raise FedidError(Reason.PARTY_UNAVAILABLE, message)

    def _find_member(self, name: str) -> _Membership | None:
        name_key, members = compute_name_key(name), self._members_by_fingerprint.values()
        return next((member for member in members if compute_name_key(member.name) == name_key), None)

    def authenticate_member(self, peer: PeerCertificate, revoked_subjects: Iterable[str]) -> Actor:
        self._require_confirmed_revision()
        if (member := self._members_by_fingerprint.get(peer.tbs_fingerprint)) is None:
            message = (
                "This certificate is not a current staff member's: they were removed, or the node was "
                "restored from a backup. Ask the agency's administrator to run `fedid staff add`."
            )
            raise FedidError(Reason.UNAUTHENTICATED, message)
        if not set(member.sponsor_fingerprints).isdisjoint(revoked_subjects):
            message = (
                "The client certificate that added this staff member has been revoked. Ask the agency's "
                "administrator to remove the member and add them again."
            )
            raise FedidError(Reason.UNAUTHENTICATED, message)
        return Actor(member.name, frozenset(member.roles))

    def list_members(self) -> list[pb.StaffMember]:
        members = sorted(
            self._members_by_fingerprint.values(), key=lambda member: compute_name_key(member.name)
        )
        return [member.to_message() for member in members]

    def add_member(self, request: pb.AddStaffRequest, sponsor: PeerCertificate) -> pb.AddStaffResponse:
        """A retry with the same name, roles and key returns the first attempt's certificate."""
        name, roles = validate_actor_name(request.name, "name"), sorted(set(request.roles))
        if not roles or not all(role and role in pb.StaffRole.values() for role in roles):
            message = "Give at least one role, and only clerk, registrar, investigator or auditor."
            raise FedidError(Reason.FIELD_INVALID, message, "roles")
        public_key = read_requested_key(request.certificate_request)
        self._require_confirmed_revision()
        with self._write_lock:
            if member := self._find_member(name):
                existing_key = x509.load_pem_x509_certificate(member.certificate_pem.encode()).public_key()
                if (member.roles, existing_key) != (roles, public_key):
                    message = "A staff member has this name. Remove them first, or use another name."
                    raise FedidError(Reason.FIELD_INVALID, message, "name")
            elif len(self._members_by_fingerprint) >= MAX_STAFF_MEMBERS:
                message = f"A node has at most {MAX_STAFF_MEMBERS:,} staff members. Remove one first."
                raise FedidError(Reason.LIMIT_EXCEEDED, message)
            else:
                certificate_pem = self.certificate_authority.issue_certificate(public_key)
                certificate = PeerCertificate.from_pem(certificate_pem)
                member = _Membership(
                    name=name,
                    roles=roles,
                    added_at=int(time.time()),
                    certificate_pem=certificate_pem.decode(),
                    tbs_fingerprint=certificate.tbs_fingerprint,
                    expires_at=int(certificate.expires_at),
                    sponsor_fingerprints=[sponsor.fingerprint, sponsor.tbs_fingerprint],
                )
                self._save_members([*self._members_by_fingerprint.values(), member], self.revision)
        return pb.AddStaffResponse(member=member.to_message(), certificate=member.certificate_pem.encode())

    def remove_member(self, name: str) -> None:
        self._require_confirmed_revision()
        with self._write_lock:
            if (removed := self._find_member(validate_actor_name(name, "name"))) is None:
                message = "No staff member has this name. `fedid staff list` shows the staff."
                raise FedidError(Reason.STAFF_NOT_FOUND, message, "name")
            self._save_members(
                [member for member in self._members_by_fingerprint.values() if member is not removed],
                self.revision + 1,
            )

    def remove_all_members(self, revision: int) -> None:
        with self._write_lock:
            self._save_members([], revision)

"""The matcher's storage of status tables, and its lookup of entries and document handles."""

import pytest

from fedid import Reason
from fedid.v1.common_pb2 import RECORD_STATUS_DECEASED, Signed
from fedid.v1.federation_pb2 import GalleryState, Lane, Manifest, StatusTable, Ticket
from fedid.v1.matcher_pb2 import SetGalleryRequest
from fedid_core.status.entries import ABSENT_ENTRY, StatusEntry, build_status_table
from fedid_matcher.checks import statuses
from fedid_matcher.storage.galleries import GalleryCatalog
from fedid_matcher.storage.status_tables import MAX_SEALED_COPY_BYTES
from fedid_matcher.storage.tiles import TileName
from tests.support.authority_snapshots import STATUS_KEYS
from tests.support.people import assert_raises_reason
from tests.support.simulator.matcher import PlaintextTileFiles

ID_HANDLE, NUMBER_HANDLE, UNKNOWN_HANDLE, UNUSED_LANE_HANDLE = (bytes([n]) * 32 for n in range(1, 5))
TILE_REVISION, FIRST_REVISION, SECOND_REVISION = (digit * 32 for digit in "abc")
DECEASED_ENTRY = StatusEntry(RECORD_STATUS_DECEASED)
TABLE = build_status_table(
    STATUS_KEYS.public_key, {7: DECEASED_ENTRY}, {NUMBER_HANDLE: 7, UNUSED_LANE_HANDLE: 8}
)


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    """It has a tile of dmv with one record, and no manifest."""
    monkeypatch.setattr("fedid_matcher.storage.galleries.DuckDbTileStore", PlaintextTileFiles)
    catalog = GalleryCatalog(tmp_path)
    catalog.put_tile(TileName("dmv", 0, TILE_REVISION), [Lane(number=7, handle=ID_HANDLE)], b"")
    return catalog


def install_manifest(catalog, version, status_revision=None, agency="dmv"):
    manifest = Manifest(
        revisions={0: TILE_REVISION}, status_revisions=status_revision and {0: status_revision}
    )
    state = Signed(payload=GalleryState(agency=agency, version=version).SerializeToString())
    return catalog.install_manifest(SetGalleryRequest(state=state, manifest=manifest))


def read_entries(snapshot, *tickets):
    """Return the handle and the entry that the authority gets for each ticket."""
    handles = statuses.resolve_handles(tickets, snapshot)
    envelopes = statuses.seal_verify_envelopes(STATUS_KEYS.public_key, tickets, handles, snapshot)
    assert len(set(map(len, envelopes))) == 1
    items = [STATUS_KEYS.open_envelope(t.id, e)[0] for t, e in zip(tickets, envelopes, strict=True)]
    return [(item.handle, *STATUS_KEYS.decrypt_entries([item.encrypted_entry])) for item in items]


def build_ticket(handle, is_document_handle=False):
    return Ticket(
        id=handle.hex(), handle=handle, is_document_handle=is_document_handle, gallery_versions={"dmv": 1}
    )


def test_a_tile_without_a_table_has_valid_records(catalog):
    install_manifest(catalog, 1)
    snapshot = catalog.get_snapshot({"dmv": 1})
    assert read_entries(snapshot, build_ticket(ID_HANDLE)) == [(ID_HANDLE, StatusEntry())]


def test_a_number_resolves_to_its_record_and_other_handles_get_a_decoy(catalog):
    catalog.put_status_table(TileName("dmv", 0, FIRST_REVISION), TABLE)
    install_manifest(catalog, 1, FIRST_REVISION)
    tickets = [build_ticket(handle, True) for handle in (NUMBER_HANDLE, UNKNOWN_HANDLE, UNUSED_LANE_HANDLE)]
    tickets += [build_ticket(ID_HANDLE), build_ticket(NUMBER_HANDLE)]
    assert read_entries(catalog.get_snapshot({"dmv": 1}), *tickets) == [
        (ID_HANDLE, DECEASED_ENTRY),
        (UNKNOWN_HANDLE, ABSENT_ENTRY),
        (UNUSED_LANE_HANDLE, ABSENT_ENTRY),
        (ID_HANDLE, DECEASED_ENTRY),
        (NUMBER_HANDLE, ABSENT_ENTRY),
    ]


def test_the_same_handle_at_another_agency_is_not_read(catalog):
    catalog.put_status_table(TileName("dmv", 0, FIRST_REVISION), TABLE)
    catalog.put_tile(TileName("passport", 0, TILE_REVISION), [Lane(number=7, handle=ID_HANDLE)], b"")
    install_manifest(catalog, 1, FIRST_REVISION)
    install_manifest(catalog, 1, agency="passport")
    snapshot = catalog.get_snapshot({"dmv": 1, "passport": 1})
    assert read_entries(snapshot, build_ticket(ID_HANDLE)) == [(ID_HANDLE, DECEASED_ENTRY)]


@pytest.mark.parametrize("damage", [None, lambda data: b"", lambda data: data[:-1] + b"?"])
def test_a_gallery_is_refused_until_its_missing_or_damaged_table_is_sent_again(catalog, tmp_path, damage):
    name = TileName("dmv", 0, FIRST_REVISION)
    catalog.put_status_table(name, TABLE)
    install_manifest(catalog, 1, FIRST_REVISION)
    assert GalleryCatalog(tmp_path).get_complete_versions() == {"dmv": 1}
    (path,) = (tmp_path / "statuses").iterdir()
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    restarted = GalleryCatalog(tmp_path)
    with assert_raises_reason(Reason.GALLERY_STALE):
        restarted.get_snapshot({"dmv": 1})
    assert not restarted.summarize_galleries().galleries
    assert install_manifest(restarted, 1, FIRST_REVISION).missing_status_tables == [0]
    restarted.put_status_table(name, TABLE)
    assert restarted.get_complete_versions() == {"dmv": 1}
    assert list(restarted.list_tiles("dmv"))[1].status_table == TABLE


def test_replaced_and_abandoned_tables_are_erased(catalog, tmp_path):
    def list_revisions():
        return [TileName.from_string(path.stem).revision for path in (tmp_path / "statuses").iterdir()]

    for version, revision in enumerate((FIRST_REVISION, SECOND_REVISION), 1):
        catalog.put_status_table(TileName("dmv", 0, revision), TABLE)
        install_manifest(catalog, version, revision)
        assert list_revisions() == [revision]
    catalog.put_status_table(TileName("dmv", 0, FIRST_REVISION), TABLE)
    GalleryCatalog(tmp_path)
    assert list_revisions() == [SECOND_REVISION]


@pytest.mark.parametrize(
    ("revision", "fields"),
    [
        ("../revision", {}),
        (FIRST_REVISION, {"entries": TABLE.entries[1:]}),
        (FIRST_REVISION, {"entries": [b"short"] * 256}),
        (FIRST_REVISION, {"document_handles": [{"handle": b"short"}]}),
        (FIRST_REVISION, {"document_handles": [{"handle": NUMBER_HANDLE, "lane": 256}]}),
        (FIRST_REVISION, {"document_handles": [{"handle": bytes([n]) * 32} for n in range(5)]}),
        (FIRST_REVISION, {"sealed_copy": bytes(MAX_SEALED_COPY_BYTES + 1)}),
    ],
)
def test_a_malformed_table_is_refused(catalog, revision, fields):
    with assert_raises_reason(Reason.FIELD_INVALID):
        catalog.put_status_table(
            TileName("dmv", 0, revision), StatusTable(**{"entries": TABLE.entries} | fields)
        )

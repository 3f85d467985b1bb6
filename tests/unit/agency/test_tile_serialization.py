"""Serialization of a node's tile, in each format version."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from fedid import Reason
from fedid_agency.gallery import tile_format
from fedid_agency.gallery.tile_format import RecordMetadata, SerializedTile, StoredRecord
from fedid_core.rules.schema import DIMENSIONS
from fedid_models.encoding.templates import PersonEncoding
from tests.support.people import assert_raises_reason

ANN, BEN = (
    RecordMetadata(name, name, f"reference of {name}", "fingerprint", name == "ann")
    for name in ("ann", "ben")
)


def build_vectors(**values):
    return {name: np.full(DIMENSIONS, value) for name, value in values.items()}


def parse_first_coordinates(data, planes_by_encoder=None):
    """Return the first coordinate of each record vector and probe vector, by lane and encoder."""
    serialized_tile = SerializedTile(data, "tile")
    tile = tile_format.build_tile(
        serialized_tile.parse_metadata(), serialized_tile.parse_sections(planes_by_encoder or {})
    )
    assert [record.metadata for record in tile.values()] == [BEN, ANN]
    return {
        (lane, digest): [
            {name: vector[0] for name, vector in templates.items()}
            for templates in (encoding.record, encoding.probe)
        ]
        for lane, record in tile.items()
        for digest, encoding in record.encodings.items()
    }


def test_a_tile_holds_two_encoders_and_erasing_one_leaves_none_of_its_bytes():
    old_ann_encoding = PersonEncoding(build_vectors(face=0.1, text=0.2), build_vectors(score=0.5))
    tile = {
        7: StoredRecord(BEN, {"old": PersonEncoding(build_vectors(text=0.3), {})}),
        2: StoredRecord(
            ANN,
            {
                "old": old_ann_encoding,
                "new": PersonEncoding(build_vectors(other=0.4), build_vectors(a=0.25, b=0.75)),
            },
        ),
    }
    data = tile_format.serialize_tile(tile)
    assert parse_first_coordinates(data) == {
        (7, "old"): [{"face": 0, "text": 0.3}, {"score": 0}],
        (2, "old"): [{"face": 0.1, "text": 0.2}, {"score": 0.5}],
        (2, "new"): [{"other": 0.4}, {"a": 0.25, "b": 0.75}],
    }
    assert SerializedTile(data, "tile").get_lanes_by_encoder() == {"old": {2, 7}, "new": {2}}
    erased = tile_format.serialize_tile(
        {lane: record.filter_encodings({"new"}) for lane, record in tile.items()}
    )
    assert parse_first_coordinates(erased).keys() == {(2, "new")}
    assert [old_ann_encoding.record["face"].tobytes() in content for content in (data, erased)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("probes", [{}, {"score": 0.5}], ids=["format 1", "format 2"])
def test_older_formats_are_read_with_their_bundles_planes(probes):
    header = {"encoder_digest": "old", "lanes": {7: asdict(BEN), 2: asdict(ANN)}}
    header |= {"format": 2, "scores": list(probes)} if probes else {}
    records = np.repeat([0.1, 0.2, 0.3, 0.4], DIMENSIONS).tobytes()
    data = (
        json.dumps(header).encode()
        + b"\n"
        + records
        + np.float32([0.5] * 2 * DIMENSIONS * len(probes)).tobytes()
    )
    assert parse_first_coordinates(data, {"old": ["text", "face"]}) == {
        (7, "old"): [{"text": 0.1, "face": 0.2}, probes],
        (2, "old"): [{"text": 0.3, "face": 0.4}, probes],
    }
    assert parse_first_coordinates(data) == {}


def test_a_newer_format_is_refused():
    with assert_raises_reason(Reason.FORMAT_TOO_NEW):
        SerializedTile(b'{"format": 5}\n', "tile")

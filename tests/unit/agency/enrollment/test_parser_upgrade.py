"""A sync after the parser's version has changed."""

from dataclasses import replace

import pytest

from fedid import EnrollOutcome, FedidError, Person, Reason, Record, person_parser
from fedid.person_parser import parse_person
from fedid_agency.encoding.pool import EncoderPool
from fedid_cli.demo import sample_people
from fedid_models.biographic.reencoding import are_templates_equal, replace_details
from fedid_models.bundles.bundle import EncoderModel
from fedid_models.encoding.encoder import PersonEncoder
from tests.support.people import ANN, BEN, assert_raises_reason, enroll_people, search_matches

UNCHANGED, UPDATED = EnrollOutcome.ENROLL_OUTCOME_UNCHANGED, EnrollOutcome.ENROLL_OUTCOME_UPDATED


@pytest.mark.parametrize("bundle_name", ["sface", "resnet"])
@pytest.mark.parametrize("has_photo", [True, False])
def test_replacing_details_equals_encoding_the_whole_person(simulator, bundle_name, has_photo):
    encoder = PersonEncoder(EncoderModel.from_name_or_path(bundle_name))
    photo = sample_people.read_photo(3, sample_people.PORTRAIT_PHOTO) * has_photo
    stored = encoder.encode_person(replace(parse_person(ANN), photo=photo))
    new_details = parse_person(Person(name="Katherine Lindqvist"))
    actual = replace_details(stored, encoder.encode_modalities([new_details])[0].details, has_photo)
    expected = encoder.encode_person(replace(new_details, photo=photo))
    assert are_templates_equal(actual.record, expected.record)
    assert are_templates_equal(actual.probe, expected.probe)
    assert not are_templates_equal(actual.record, stored.record)


@pytest.fixture
def export(simulator, monkeypatch):
    """Records that were enrolled by a previous parser version, which misread Katherine's name."""

    def misread_person(message):
        person = parse_person(message)
        return replace(person, name="Victor Hale") if "Katherine" in person.name else person

    records = {
        "misread": sample_people.build_record(3).person,
        "correct": sample_people.build_record(5).person,
        "no photo": BEN,
    }
    with monkeypatch.context() as patch:
        patch.setattr(person_parser, "parse_person", misread_person)
        patch.setattr("fedid_agency.enrollment.enroller.PARSER_VERSION", 1)
        enroll_people(simulator, "dmv", **records)
    simulator.embedded_photos.clear()
    return [Record(id=record_id, person=person) for record_id, person in records.items()]


def test_a_sync_corrects_the_details_without_embedding_a_photo(simulator, export):
    with simulator.create_client("dmv") as dmv:
        for is_dry_run in (True, False):
            outcomes = [response.outcome for response in dmv.bulk_enroll(export, dry_run=is_dry_run)]
            assert outcomes == [UPDATED, UNCHANGED, UNCHANGED]
        assert simulator.embedded_photos == [] and list(dmv.list_cases()) == []
        for mode in ("score", "feature"):
            assert dmv.verify(export[0].person, agency="dmv", id="misread", purpose="kyc", mode=mode)


def test_each_record_is_reparsed_once(simulator, export, monkeypatch):
    with simulator.create_client("dmv") as dmv:
        list(dmv.bulk_enroll(export))
        simulator.kill_parties("dmv")
        simulator.restart_stopped_parties()
        monkeypatch.delattr(EncoderPool, "encode_details")
        assert [response.outcome for response in dmv.bulk_enroll(export)] == [UNCHANGED] * 3


def test_a_record_that_the_new_parser_refuses_is_kept(simulator, export, monkeypatch):
    def refuse_details(*_):
        raise FedidError(Reason.FIELD_INVALID, "The name is damaged.", "name")

    monkeypatch.setattr(EncoderPool, "encode_details", refuse_details)
    with simulator.create_client("dmv") as dmv, assert_raises_reason(Reason.FIELD_INVALID):
        dmv.enroll(export[2])
    assert search_matches(simulator, BEN)

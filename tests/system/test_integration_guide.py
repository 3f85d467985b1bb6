"""Follows the integration guide's steps on a real federation."""

import asyncio
import base64
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from fedid import AsyncClient, FedidError, Person, Reason, Record
from fedid.v1.common_pb2 import Receipt, Signed
from tests.support.cli_runner import read_csv_rows, run_fedid

pytestmark = pytest.mark.slow

FACES = Path(find_spec("openpeople").origin).parent / "data/curated"
HEADER = "Customer ID;First Name;Surname;Street;City;ZIP;DOB;Photo\n"
ANA = "Ana;Ruiz;12 Elm St;Boston;02134;25/12/1975"
BEN = "Ben;Okafor;4 Oak Rd;Albany;12207;04/03/1980"


@pytest.fixture
def photo_directory(tmp_path: Path) -> Path:
    for name, person in {"ana": "P001", "ben": "P002"}.items():
        shutil.copy(FACES / person / "assets/studio_portrait.jpg", tmp_path / f"{name}.jpg")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with Image.open(tmp_path / "ana.jpg") as ana:
        ana.reduce(2).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone", "WEBP", exif=exif)
    Image.new("RGB", (300, 300), "grey").save(tmp_path / "wall.png")
    return tmp_path


def test_enrol_correct_reconcile_and_resolve_a_duplicate(federation, photo_directory: Path) -> None:
    dmv, bank = (["--as", federation.directory / agency, "--json"] for agency in ("dmv", "bank"))
    people, customers = photo_directory / "people.csv", photo_directory / "customers.csv"
    people.write_text(f"{HEADER}001;{ANA};ana.jpg\n002;{ANA};wall.png\n")
    first = run_fedid("enroll", *dmv, people)
    assert (first.exit_code, first.json["created"], first.json["reasons"]) == (2, 1, {"NO_FACE": 1})

    rejects = Path(first.json["rejects_file"])
    rejects.write_bytes(rejects.read_bytes().replace(b"wall.png", b"phone"))
    assert run_fedid("enroll", *dmv, rejects).json["created"] == 1
    retry = run_fedid("enroll", *dmv, rejects)
    assert (retry.exit_code, retry.json["unchanged"]) == (0, 1)

    customers.write_text(f"{HEADER}a;{ANA};phone\nb;{BEN};ben.jpg\nc;{BEN};\n")
    matched_row, unmatched_row, error_row = read_csv_rows(
        run_fedid("reconcile", *bank, "--purpose", "kyc", customers).json["out"]
    )
    assert (matched_row["result"], unmatched_row["result"], error_row["reason"]) == (
        "match",
        "no_match",
        "PHOTO_REQUIRED",
    )
    receipt = Receipt.FromString(Signed.FromString(base64.b64decode(matched_row["receipt"])).payload)
    assert (receipt.id, receipt.caller, receipt.match) == (matched_row["receipt_id"], "bank", True)

    [duplicate_row] = read_csv_rows(
        run_fedid("reconcile", *dmv, "--purpose", "kyc", "--duplicates", rejects).json["out"]
    )
    assert (duplicate_row["id"], duplicate_row["duplicate_ids"]) == ("002", "001")
    assert run_fedid("delete", *dmv, "002").json["deleted"] == ["002"]
    person = ["--name", "Ana Ruiz", "--dob", "1975-12-25", "--photo", photo_directory / "phone"]
    references = run_fedid("identify", *dmv, "--purpose", "kyc", "--mode", "face", *person).json["references"]
    assert run_fedid("resolve", *dmv, *references).json == {"ids": ["001"]}


def test_a_repeated_check_is_answered_and_charged_once(federation) -> None:
    ana = Person(name="Ana Ruiz", address="12 Elm St, Boston 02134", date_of_birth="1975-12-25")
    options = {
        "agency": "dmv",
        "id": "007",
        "purpose": "kyc",
        "mode": "biographic",
        "idempotency_key": "once",
    }

    async def verify_twice() -> list:
        async with AsyncClient.from_folder(federation.directory / "bank") as bank:
            results = [await bank.verify(ana, **options) for _ in range(2)]
            with pytest.raises(FedidError) as raised:
                await bank.verify(Person(name="Ben Okafor", date_of_birth="1980-03-04"), **options)
            assert raised.value.reason is Reason.IDEMPOTENCY_KEY_REUSED
            return results

    with federation.create_client("dmv") as dmv:
        dmv.enroll(Record(id="007", person=ana))
        before = list(dmv.list_checks())
        first, second = asyncio.run(verify_twice())
        assert first
        assert first == second
        assert [check.receipt_id for check in dmv.list_checks()][len(before) :] == [first.receipt_id]

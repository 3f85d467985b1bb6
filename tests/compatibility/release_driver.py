"""A script that `test_release_upgrade.py` runs in a scratch directory, on an earlier release's code.

Its imports and calls of `fedid` and `fedid_cli` must use the names that those releases have.
"""

import subprocess
import sys
from pathlib import Path

import fedid
from fedid import Client, FedidError, Person, Reason, Record
from fedid.v1.agency_pb2 import ENROLL_OUTCOME_CREATED, ENROLL_OUTCOME_UNCHANGED

KATHERINE = {
    "name": "Katherine Lindqvist",
    "address": "254 Savage River Road, Suite 120, Macon, GA 31201",
    "date_of_birth": "1984-03-19",
}


def run_cli(*arguments):
    return subprocess.check_output([sys.executable, "-m", "fedid_cli", *arguments])


def build_katherine(photo, **overrides):
    return Person(**KATHERINE | overrides, photo=Path(photo).read_bytes())


def create_federation(model):
    """Create a federation with records, an idempotency key, an audit log and backups.

    It also saves the receipt of a Verify that has a false family name.
    """
    from fedid_cli.local import scaffold
    from fedid_cli.local.supervisor import Supervisor

    scaffold.create(Path("fed"), model, ["dmv", "bank"], None)
    policy = Path("fed/authority/policy.toml")
    policy.write_text(policy.read_text().replace("record = 100", "record = 100000"))
    with Supervisor(Path("fed")) as federation:
        federation.start()
        federation.wait_until_ready()
        run_cli("enroll", "--as", "fed/dmv", "dmv.csv")
        run_cli("enroll", "--as", "fed/bank", "bank.csv")
        with Client.from_folder("fed/bank") as bank:
            result = bank.search(build_katherine("selfie.jpg"), purpose="kyc", idempotency_key="before")
        assert result
        Path("receipt-id").write_text(result.receipt_id)
        options = ("--as", "fed/bank", "--at", "dmv", "--id", "D-1003", "--purpose", "kyc", "--json")
        person = ("--name", "Katherine Moss", "--dob", "1984-03-19", "--address", KATHERINE["address"])
        Path("answer.json").write_bytes(run_cli("verify", *options, *person, "--photo", "D-1003.jpg"))
        run_cli("audit", "export", "old.jsonl", "--as", "fed/operator")
        run_cli("backup", "agency", "dmv.tar", "--config", "fed/dmv/config.toml")
        run_cli("backup", "authority", "authority.tar", "--config", "fed/authority/config.toml")
    run_cli("restore", "agency", "dmv.tar", "--config", "fed/dmv/config.toml")


def call_every_method():
    genuine, impostor, kyc = (
        build_katherine("selfie.jpg"),
        build_katherine("stranger.jpg"),
        {"purpose": "kyc"},
    )
    with Client.from_folder("fed/dmv") as dmv, Client.from_folder("fed/bank") as bank:
        record = Record(id="new", person=Person(name="Ottoline Vasquez", date_of_birth="1960-02-03"))
        assert dmv.enroll(record) == ENROLL_OUTCOME_CREATED
        assert [response.outcome for response in dmv.bulk_enroll([record])] == [ENROLL_OUTCOME_UNCHANGED]
        assert dmv.delete(["new", "unknown"]) == [True, False]
        assert bank.verify(genuine, agency="dmv", id="D-1003", **kyc)
        assert not bank.search(impostor, photos_only=True, **kyc)
        assert dmv.resolve(dmv.identify(genuine, **kyc).references) == ["D-1003"]
        assert [bool(row) for row in bank.reconcile([Record(id="1", person=genuine)], **kyc)] == [True]
        assert Path("receipt-id").read_text() in [check.receipt_id for check in dmv.list_checks()]
        assert (dmv.recover().missing, dmv.status().agency) == (0, "dmv")
        try:
            bank.search(genuine, purpose="curiosity")
        except FedidError as error:
            assert error.reason is Reason.POLICY_DENIED
        else:
            raise AssertionError("a search for the purpose 'curiosity' did not raise POLICY_DENIED")


if __name__ == "__main__":
    assert Path(fedid.__file__).is_relative_to(Path.cwd()), f"{fedid.__file__} is not the release's client"
    {"make": create_federation, "call": call_every_method}[sys.argv[1]](*sys.argv[2:])

"""A node repairs damaged text in a file and in a request, and rejects what it can't repair."""

import pytest

from fedid import FedidError, Person, Reason
from tests.support.people import BIOGRAPHIC_OPTIONS

NAME, BIRTH_DATE = "Šárka Nováková", "1979-11-23"


def test_a_node_repairs_or_rejects_damaged_names(simulator, tmp_path):
    double_encoded = NAME.encode().decode("cp1252")
    export = tmp_path / "people.csv"
    export.write_text(f"id,name,dob\n1,{double_encoded},{BIRTH_DATE}\n2,????? ??????,{BIRTH_DATE}\n", "utf-8")
    simulator.run_cli("enroll", export, "--json", as_party="dmv")
    assert simulator.list_record_ids("dmv") == {"1"}

    with simulator.create_client("bank") as bank:

        def verify_name(name):
            return bank.verify(
                Person(name=name, date_of_birth=BIRTH_DATE),
                agency="dmv",
                id="1",
                **BIOGRAPHIC_OPTIONS,
            )

        assert verify_name(NAME).match and verify_name("&Scaron;&aacute;rka Nov&#225;kov&#225;").match
        with pytest.raises(FedidError, match="lost too many letters") as caught:
            verify_name("????? ??????")
        assert caught.value.reason is Reason.FIELD_INVALID

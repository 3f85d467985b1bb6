"""Starts a real federation, runs the demo's scenarios, and prints what each party could see."""

import tempfile
import time
from pathlib import Path

from rich.console import Console

from fedid import CaseKind, Client, FedidError, Result, item_error
from fedid.v1.common_pb2 import Receipt
from fedid_cli.demo import sample_people
from fedid_cli.local import scaffold
from fedid_cli.local.supervisor import Supervisor
from fedid_cli.rendering import cases
from fedid_core.rules.schema import Mode
from fedid_models.bundles.bundle import Bundle

_CALLER_AGENCY = "bank"
_PURPOSE = "kyc"
_MATCH_LABELS = {True: "match", False: "no match"}


def run_demo(model: str | None, output_directory: Path | None, *, with_console: bool = False) -> bool:
    """Return whether every answer was as expected."""
    console = Console(highlight=False, markup=False, soft_wrap=True)
    model = model or _select_available_model(console)
    console.print(f"Bundle: {model}. CKKS at 128-bit security, five processes, mutual TLS on every link.")
    with tempfile.TemporaryDirectory(prefix="fedid-demo-") as temporary_directory:
        directory = output_directory or Path(temporary_directory)
        scaffold.create_federation(directory, model, scaffold.DEFAULT_AGENCIES, first_port=None)
        with Supervisor(directory) as supervisor:
            with console.status("Making keys and loading models. A first run with clip downloads 600 MB."):
                supervisor.start_parties()
                supervisor.wait_until_ready()
            _enroll_galleries(console, directory)
            rules = Bundle.from_name_or_path(model).rules
            has_fraud_modes = Mode.ALIAS in rules.modes
            fraud_scenarios = sample_people.build_fraud_scenarios() if has_fraud_modes else []
            *scenarios, before_deletion, after_deletion = sample_people.build_scenarios()
            outcomes = [
                _run_scenario(console, directory, scenario).match == scenario.is_match_expected
                for scenario in (*scenarios, *fraud_scenarios, before_deletion, after_deletion)
            ]
            status_outcomes, refused_result = _run_status_scenarios(
                console, directory, can_verify_names=not rules.unverifiable_modes
            )
            outcomes += status_outcomes
            if has_fraud_modes:
                outcomes.append(_run_duplicate_scenario(console, directory))
            else:
                console.print(f"\nThe scenes of fraud need the sface bundle, and are left out with {model}.")
            console.print(f"\n{sum(outcomes)} of {len(outcomes)} answers were as expected.", style="bold")
            if with_console:
                from fedid_cli.demo.console_session import serve_demo_console

                serve_demo_console(console, directory, refused_result, has_fraud_modes=has_fraud_modes)
    if output_directory:
        console.print(
            f"The federation is in {output_directory}. Start it again with: fedid up {output_directory}"
        )
    return all(outcomes)


def _select_available_model(console: Console) -> str:
    for name in ("sface", "resnet"):
        try:
            Bundle.from_name_or_path(name).check_weights()
        except FedidError:
            console.print(f"The weights of {name} can't be had here. `fedid models fetch` says why.")
        else:
            return name
    return "clip"


def _enroll_galleries(console: Console, directory: Path) -> None:
    for agency, records in sample_people.build_galleries().items():
        start_time = time.monotonic()
        with Client.from_folder(directory / agency) as client:
            for response in client.bulk_enroll(records):
                if response.HasField("error"):
                    raise item_error(response.error)
        console.print(
            f"Enrolled {len(records)} people at the {agency} in {time.monotonic() - start_time:.1f} s."
        )


def _run_scenario(console: Console, directory: Path, scenario: sample_people.DemoScenario) -> Result:
    if scenario.delete_person_number:
        with Client.from_folder(directory / sample_people.get_agency(scenario.delete_person_number)) as owner:
            owner.delete([sample_people.build_record(scenario.delete_person_number).id])
    start_time = time.monotonic()
    with Client.from_folder(directory / _CALLER_AGENCY) as client:
        if scenario.verify_person_number:
            agency, record_id = (
                sample_people.get_agency(scenario.verify_person_number),
                sample_people.build_record(scenario.verify_person_number).id,
            )
            result = client.verify(
                scenario.probe,
                agency=agency,
                id="" if scenario.document_number else record_id,
                document_number=scenario.document_number,
                purpose=_PURPOSE,
                mode=scenario.mode,
                findings=scenario.with_findings,
            )
        else:
            result = client.search(
                scenario.probe,
                purpose="fraud" if Mode(scenario.mode).is_lead else _PURPOSE,
                mode=scenario.mode,
            )
    expected, actual = _MATCH_LABELS[scenario.is_match_expected], _MATCH_LABELS[result.match]
    _print_answer(console, scenario.title, expected, actual, start_time)
    if result.findings:
        console.print(
            "  "
            + ", ".join(f"{field} {finding}".replace("_", " ") for field, finding in result.findings.items())
        )
    _print_visibility(console, _describe_party_visibility(scenario, result))
    return result


def _print_answer(console: Console, title: str, expected: str, actual: str, start_time: float) -> None:
    console.print(f"\n{title}", style="bold")
    console.print(
        f"  expected {expected}, answered {actual}, in {time.monotonic() - start_time:.1f} s",
        style="green" if actual == expected else "red",
    )


def _print_visibility(console: Console, visible_data_by_party: dict[str, str]) -> None:
    for party, visible_data in visible_data_by_party.items():
        console.print(f"  {party + ' saw':19}{visible_data}", style="dim")


def _run_status_scenarios(
    console: Console, directory: Path, *, can_verify_names: bool
) -> tuple[list[bool], Result]:
    """Return whether each answer was as expected, and the result of the Verify of the stolen licence."""
    while_valid, after_theft = sample_people.build_status_scenarios(can_verify_names=can_verify_names)
    first_result = _run_scenario(console, directory, while_valid)
    with Client.from_folder(directory / "dmv") as dmv:
        record_id = sample_people.build_record(sample_people.STOLEN_LICENSE_PERSON).id
        dmv.update_status(record_id, status="lost_or_stolen")
    second_result = _run_scenario(console, directory, after_theft)
    start_time = time.monotonic()
    with Client.from_folder(directory / _CALLER_AGENCY) as client:
        [rechecked] = client.recheck([first_result], purpose=_PURPOSE)
    expected = "lost or stolen"
    actual = rechecked.error.reason.name if rechecked.error else rechecked.record_status.replace("_", " ")
    _print_answer(
        console, "The bank rechecks its first receipt, without a photo", expected, actual, start_time
    )
    _print_visibility(
        console,
        {
            _CALLER_AGENCY: "the status, signed",
            "matcher": "an opaque handle, and an encrypted status",
            "authority": "the earlier receipt, an opaque handle, and the status",
        },
    )
    return [first_result.match, not second_result.match, actual == expected], second_result


def _run_duplicate_scenario(console: Console, directory: Path) -> bool:
    record = sample_people.build_second_license_record()
    with Client.from_folder(directory / "dmv") as dmv:
        dmv.enroll(record)
        list(dmv.find_duplicates())
        open_cases = list(dmv.list_cases())
    is_correct = any(record.id in case.ids and case.kind == CaseKind.CASE_KIND_ALIAS for case in open_cases)
    console.print(
        "\nA second licence under another name, and the dmv's own search for duplicates", style="bold"
    )
    for case in open_cases:
        console.print(f"  {cases.format_case_summary(case)}", style="green" if is_correct else "red")
    console.print("  other parties saw  nothing: the node compares its own templates", style="dim")
    return is_correct


def _describe_party_visibility(scenario: sample_people.DemoScenario, result: Result) -> dict[str, str]:
    receipt, probe = Receipt.FromString(result.receipt.payload), scenario.probe
    request_summary = (
        f"{receipt.caller} asking {', '.join(sorted(receipt.gallery_versions))} for {receipt.purpose}"
    )
    handle = ", an opaque handle" if scenario.verify_person_number else ""
    return {
        _CALLER_AGENCY: f"a photo, {probe.name}, {probe.address}, and the answer",
        "matcher": f"{request_summary}{handle}, and ciphertext {receipt.probe_digest.hex()[:12]}",
        "authority": f"{request_summary}{handle}, and the bit {int(receipt.match)}"
        + " with the findings" * scenario.with_findings
        + ", and the record's status if the person matches" * bool(scenario.verify_person_number),
        "other agencies": "only that a check was made, if they look in the audit log",
    }

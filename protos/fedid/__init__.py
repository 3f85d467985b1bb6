"""The client of an agency's fedid node.

with Client.from_folder("federation/bank") as bank:
    if bank.search(Person(name="Ana Ruiz", photo=jpeg), purpose="kyc"):
        ...
"""

from fedid.client.clients import AsyncClient, Client
from fedid.client.operations import ModeName, ReconcileRow
from fedid.client.results import Rechecked, Reconciled, Result, item_error
from fedid.errors import FedidError, Reason
from fedid.v1.agency_pb2 import Case, CaseDecision, CaseKind, DocumentNumbers, EnrollOutcome, Person, Record
from fedid.v1.common_pb2 import Mode, RecordStatus, Reference

__all__ = [
    "AsyncClient",
    "Case",
    "CaseDecision",
    "CaseKind",
    "Client",
    "DocumentNumbers",
    "EnrollOutcome",
    "FedidError",
    "Mode",
    "ModeName",
    "Person",
    "Reason",
    "Rechecked",
    "ReconcileRow",
    "Reconciled",
    "Record",
    "RecordStatus",
    "Reference",
    "Result",
    "item_error",
]

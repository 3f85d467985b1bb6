"""The signed-in user, with the client that acts for them."""

from dataclasses import dataclass

from fedid import Client, FedidError, Reason
from fedid.enums import format_enum
from fedid.v1.agency_pb2 import StaffRole


@dataclass(frozen=True)
class ConsoleUser:
    name: str
    agency: str
    roles: tuple[str, ...]
    """Empty for an agency's client certificate, which has full rights."""
    methods: frozenset[str]
    """The names of the RPCs that the node allows this user to call."""
    client: Client

    def can_call(self, method: str) -> bool:
        return method in self.methods

    def require_method(self, method: str) -> None:
        """Guard work that the node doesn't see, such as reading the export, with the rights of an RPC."""
        if not self.can_call(method):
            raise FedidError(Reason.ROLE_DENIED, "Your role doesn't allow this. Ask your administrator.")


def fetch_user(client: Client) -> ConsoleUser:
    """Ask the node who `client` acts as, so that the table of roles exists only at the node."""
    caller = client.get_caller()
    roles = tuple(format_enum(StaffRole, role) for role in caller.roles)
    return ConsoleUser(caller.name, caller.agency, roles, frozenset(caller.methods), client)

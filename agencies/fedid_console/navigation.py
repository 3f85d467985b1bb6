"""The console's sections, and the RPCs that a user needs for each."""

from dataclasses import dataclass

from fedid_console.users import ConsoleUser


@dataclass(frozen=True)
class NavigationSection:
    path: str
    title: str
    icon: str
    method: str


_SECTIONS = (
    NavigationSection("/check", "Check", "person", "Verify"),
    NavigationSection("/cases", "Reviews and cases", "cases", "ListCases"),
    NavigationSection("/files", "Files", "file", "Reconcile"),
    NavigationSection("/activity", "Activity", "chart", "GetStatus"),
)


def list_sections(user: ConsoleUser) -> list[NavigationSection]:
    return [section for section in _SECTIONS if user.can_call(section.method)]

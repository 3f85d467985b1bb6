"""Browser sessions. They exist only in memory, so a restart signs everybody out."""

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fedid_console.users import ConsoleUser


@dataclass
class BrowserSession:
    user: ConsoleUser
    created_at: float
    last_active_at: float
    provider_claims: Mapping[str, str]
    """The claims `sub` and `sid`, by which an OpenID Connect provider can end this session."""
    id: str = field(default_factory=secrets.token_urlsafe, repr=False)
    """The value of the session cookie."""
    csrf_token: str = field(default_factory=secrets.token_urlsafe, repr=False)


class SessionStore:
    # The default clock is the wall clock, because the monotonic clock stops while a laptop is suspended.
    def __init__(
        self, idle_timeout_seconds: float, lifetime_seconds: float, clock: Callable[[], float] = time.time
    ) -> None:
        self._idle_timeout_seconds = idle_timeout_seconds
        self._lifetime_seconds = lifetime_seconds
        self._clock = clock
        self._sessions: dict[str, BrowserSession] = {}

    def create_session(self, user: ConsoleUser, provider_claims: Mapping[str, str]) -> BrowserSession:
        self._sessions = {key: session for key, session in self._sessions.items() if self._is_live(session)}
        now = self._clock()
        session = BrowserSession(user, created_at=now, last_active_at=now, provider_claims=provider_claims)
        self._sessions[session.id] = session
        return session

    def find_session(self, session_id: str) -> BrowserSession | None:
        session = self._sessions.get(session_id)
        return session if session and self._is_live(session) else None

    def record_activity(self, session: BrowserSession) -> None:
        session.last_active_at = self._clock()

    def delete_session(self, session_id: str) -> None:
        self._sessions.pop(session_id, None)

    def delete_matching_sessions(self, provider_claims: Mapping[str, str]) -> None:
        """Delete each session that has all of `provider_claims`."""
        for session in list(self._sessions.values()):
            if provider_claims.items() <= session.provider_claims.items():
                self.delete_session(session.id)

    def _is_live(self, session: BrowserSession) -> bool:
        return self._clock() < min(
            session.last_active_at + self._idle_timeout_seconds, session.created_at + self._lifetime_seconds
        )

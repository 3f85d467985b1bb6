"""An OpenID Connect client on Authlib: the authorization code flow with PKCE, and the mapping of claims."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.httpx_client import AsyncOAuth2Client
from authlib.oauth2.claims import JWTClaims
from joserfc.errors import JoseError

from fedid import FedidError, Reason
from fedid_console.settings import OidcSettings
from fedid_core.monitoring.logs import log

PROVIDER_TIMEOUT_SECONDS = 10

_ALGORITHMS_KEY = "id_token_signing_alg_values_supported"
_LOGOUT_EVENT = "http://schemas.openid.net/event/backchannel-logout"


class PendingSignIn(NamedTuple):
    """The random values that bind the provider's response to the browser that started the sign-in."""

    state: str
    nonce: str
    code_verifier: str


class StaffIdentity(NamedTuple):
    name: str
    roles: tuple[str, ...]
    session_claims: Mapping[str, str]


class _AuthlibApplication(AsyncOAuth2Mixin, AsyncOpenIDMixin, BaseApp):  # type: ignore[misc]
    """Composed like Authlib's integrations with web frameworks, which don't include aiohttp."""

    client_cls = AsyncOAuth2Client


class OidcClient:
    def __init__(self, settings: OidcSettings, redirect_uri: str) -> None:
        self._settings, self._redirect_uri = settings, redirect_uri
        self._expected_claims = {
            "iss": {"essential": True, "value": settings.issuer},
            "aud": {"essential": True, "value": settings.client_id},
        }
        try:
            client_secret = settings.client_secret_file.read_text(encoding="utf-8-sig").strip()
            tls_context = ssl.create_default_context(cafile=settings.ca_file)
        except (OSError, UnicodeError) as error:
            message = f"Can't read oidc.client_secret_file or oidc.ca_file: {error}"
            raise FedidError(Reason.CONFIG_INVALID, message) from None
        self._application = _AuthlibApplication(
            framework=None,
            client_id=settings.client_id,
            client_secret=client_secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(("openid", *settings.scopes))),
                "code_challenge_method": "S256",
                "timeout": PROVIDER_TIMEOUT_SECONDS,
                "verify": tls_context,
            },
        )

    async def create_authorization_url(self) -> tuple[str, PendingSignIn]:
        with _translate_provider_errors():
            await self._load_metadata()
            # Without prompt=login, the provider's own session would let the next person at a shared
            # counter undo a sign-out or a timeout with one click.
            values = await self._application.create_authorization_url(self._redirect_uri, prompt="login")
        return values["url"], PendingSignIn(values["state"], values["nonce"], values["code_verifier"])

    async def redeem_code(self, code: str, pending: PendingSignIn) -> StaffIdentity:
        settings = self._settings
        with _translate_provider_errors():
            metadata = await self._load_metadata()
            token = await self._application.fetch_access_token(
                self._redirect_uri, code=code, code_verifier=pending.code_verifier
            )
            claims = await self._application.parse_id_token(
                {name: token[name] for name in ("id_token", "access_token")},
                pending.nonce,
                self._expected_claims,
            )
            # Some providers put only the subject in the ID token, and the other claims in UserInfo.
            if "userinfo_endpoint" in metadata and any(
                _get_claim(claims, name) is None for name in (settings.name_claim, settings.roles_claim)
            ):
                user_info = await self._application.userinfo(token=token)
                if user_info["sub"] != claims["sub"]:
                    raise ValueError("UserInfo and the ID token have different subjects.")
                claims = {**user_info, **claims}
        return map_claims(claims, settings)

    async def verify_logout_token(self, logout_token: str) -> Mapping[str, str]:
        """Return the claims of the sessions to end, as OpenID Connect Back-Channel Logout 1.0 defines."""
        with _translate_provider_errors():
            await self._load_metadata()
            claims = await self._application.parse_id_token(
                {"id_token": logout_token}, None, self._expected_claims, claims_cls=JWTClaims
            )
            session_claims = _get_session_claims(claims)
            if _LOGOUT_EVENT not in claims["events"] or "nonce" in claims or not session_claims:
                raise ValueError("The token is not a logout token.")
        return session_claims

    async def _load_metadata(self) -> Mapping[str, Any]:
        """Fetch the provider's metadata on first use, so that the console starts while it is down."""
        metadata: dict[str, Any] = await self._application.load_server_metadata()
        if metadata["issuer"] != self._settings.issuer:
            message = f"The console's oidc.issuer must be exactly the provider's, {metadata['issuer']}."
            raise FedidError(Reason.CONFIG_INVALID, message)
        # Authlib accepts each algorithm that the provider lists, and some providers list unsigned tokens.
        metadata[_ALGORITHMS_KEY] = [name for name in metadata.get(_ALGORITHMS_KEY, ()) if name != "none"]
        return metadata


def map_claims(claims: Mapping[str, Any], settings: OidcSettings) -> StaffIdentity:
    name = _get_claim(claims, settings.name_claim)
    if not isinstance(name, str) or not name.strip():
        message = f"The provider sent no claim {settings.name_claim}. Check oidc.name_claim and oidc.scopes."
        raise FedidError(Reason.CONFIG_INVALID, message)
    claim = _get_claim(claims, settings.roles_claim)
    values = claim if isinstance(claim, list) else [claim]
    roles = (role for role, granting in settings.roles.items() if any(value in granting for value in values))
    return StaffIdentity(name, tuple(roles), _get_session_claims(claims))


def _get_session_claims(claims: Mapping[str, Any]) -> Mapping[str, str]:
    return {name: claims[name] for name in ("sub", "sid") if name in claims}


def _get_claim(claims: Mapping[str, Any], name: str) -> object:
    """Return the claim `name`, or else the nested one that its dots describe, as in realm_access.roles."""
    if name in claims:
        return claims[name]
    parent_name, _, child_name = name.partition(".")
    parent = claims.get(parent_name)
    return _get_claim(parent, child_name) if isinstance(parent, Mapping) else None


@contextmanager
def _translate_provider_errors() -> Iterator[None]:
    """Log only an error's type and OAuth code, because its description may quote a claim or a token."""
    try:
        yield
    except httpx2.HTTPError as error:
        log.warning("provider_unavailable", type=type(error).__name__)
        message = "The sign-in provider can't be reached. Try again, or tell your administrator."
        raise FedidError(Reason.PARTY_UNAVAILABLE, message) from None
    except (AuthlibBaseError, JoseError, KeyError, ValueError) as error:
        log.warning("provider_response_rejected", type=type(error).__name__, code=getattr(error, "error", ""))
        message = "The provider did not confirm this sign-in. Try again, or tell your administrator."
        raise FedidError(Reason.UNAUTHENTICATED, message) from None

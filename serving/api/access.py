"""Who may call: clients by their key or from this machine, and operators by their token."""

import hmac
import os
import secrets
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock
from starlette.datastructures import Headers

from ...core.errors import InputError
from ...core.files import staged
from ...core.settings.serving import ServeSettings
from ..chat_model import ChatError

TOKEN_FILE = "admin.token"
_FROM_ELSEWHERE = ("origin", "forwarded", "x-forwarded-for", "x-real-ip")


@dataclass(frozen=True)
class Access:
    key: str | None = field(repr=False)
    admin_token: str = field(repr=False)

    def require_admin(self, headers: Headers) -> None:
        if not _bears(headers, self.admin_token):
            raise ChatError(
                401, f"admin calls need the admin token, by default in the workspace's {TOKEN_FILE}."
            )

    def require_client(self, headers: Headers, method: str) -> None:
        if self.key is None:
            _require_local_program(headers, method)
        elif not _bears(headers, self.key):
            said = 'wrong or missing key. Send it as "Authorization: Bearer KEY".'
            raise ChatError(401, said, code="invalid_api_key")


def client_key(settings: ServeSettings) -> str | None:
    return os.environ.get(settings.key_variable, "").strip() or None


def read_access(settings: ServeSettings, workspace: Path) -> Access:
    token = os.environ.get(settings.admin_token_variable, "").strip() or _stored_token(workspace / TOKEN_FILE)
    if token == (key := client_key(settings)):
        raise InputError(f"{settings.key_variable}: every client could roll back. Use another key for admin.")
    return Access(key, token)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _stored_token(path: Path) -> str:
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with staged(path) as draft:
                draft.touch(0o600)
                draft.write_text(secrets.token_urlsafe(32) + "\n", encoding="utf-8")
    if not (token := path.read_text(encoding="utf-8").strip()):
        raise InputError(f"{path}: it is empty. Delete it, and a new token is made.")
    return token


def _bears(headers: Headers, secret: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return (
        hmac.compare_digest(given.strip().encode("latin-1"), secret.encode()) and scheme.lower() == "bearer"
    )


def _require_local_program(headers: Headers, method: str) -> None:
    """A proxy reaches loopback for others, and so can a web page: by a form, or by its own name."""
    try:
        host = urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        host = ""
    if any(name in headers for name in _FROM_ELSEWHERE) or not is_loopback(host):
        raise ChatError(403, "with no key, only programs on this machine are served. Set one for others.")
    if (
        method == "POST"
        and headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json"
    ):
        raise ChatError(415, 'send the header "Content-Type: application/json".')

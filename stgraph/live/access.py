"""Where the service listens, and who may talk to it."""

import os
import secrets
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from pathlib import Path
from typing import Self

from stgraph.errors import StgraphError
from stgraph.live.certificates import Identity

TOKEN, SHORTEST_TOKEN = "STGRAPH_TOKEN", 16


def is_loopback(host: str) -> bool:
    """No name is looked up, since whoever owns a name decides where it leads."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    """Port 0 takes any free one. Without `opcua_port` nothing is published over OPC UA."""

    host: str = "127.0.0.1"
    port: int = 0
    opcua_port: int | None = None
    identity: Identity | None = None
    token: str | None = field(default_factory=lambda: os.environ.get(TOKEN) or None, repr=False)

    def __post_init__(self) -> None:
        if not self.token and not is_loopback(self.host):
            raise StgraphError(
                f"other machines could reach {self.host!r}, so it needs a token; set the environment variable {TOKEN}"
            )
        if self.token and not (len(self.token) >= SHORTEST_TOKEN and all("!" <= each <= "~" for each in self.token)):
            raise StgraphError(f"{TOKEN} needs at least {SHORTEST_TOKEN} ASCII characters, and no spaces")
        for port in (self.port, self.opcua_port or 0):
            if not 0 <= port <= 65535:
                raise StgraphError(f"a port is a number up to 65535, not {port}")

    def encrypted(self, beside: Path) -> Self:
        """Off loopback the token must not travel in the clear, so a certificate is made if none was given."""
        if self.identity or is_loopback(self.host):
            return self
        own = Identity(beside.with_suffix(".certificate.pem"), beside.with_suffix(".key.pem"))
        return replace(self, identity=own.ensure(self.host))

    def admits(self, token: str | None) -> bool:
        return not self.token or secrets.compare_digest((token or "").encode(errors="replace"), self.token.encode())

    @property
    def address(self) -> str:
        """What to bind."""
        return "127.0.0.1" if self.host.lower() == "localhost" else self.host

    def url(self, scheme: str, port: int) -> str:
        return f"{scheme}://{f'[{self.address}]' if ':' in self.address else self.address}:{port}"

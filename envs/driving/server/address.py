"""Where a server listens."""

import re
from typing import NamedTuple

_ADDRESS = re.compile(r"([a-z0-9_][a-z0-9_.-]{0,252}):([0-9]{1,5})")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    match = _ADDRESS.fullmatch(text.strip().lower())
    if not match or not 0 < int(match[2]) < 2**16:
        raise ValueError("a server is named as HOST:PORT, such as localhost:2000, by a host name or an IPv4 address")
    return Address(match[1], int(match[2]))


def identity(address: str) -> str:
    """The same for both usual names of a server on this machine. No name is looked up."""
    return re.sub(r"^localhost:", "127.0.0.1:", address)

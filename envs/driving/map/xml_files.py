"""Reading untrusted XML, for towns and route files: sizes are limited, and entities are refused."""

import codecs
import math
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from .errors import TownError

MAX_FILE_MB = 256  # CARLA's Town04 is 3 MB
MAX_DEPTH = 64  # OpenDRIVE nests about 10 deep
MAX_ELEMENTS = 5_000_000
MAX_MAGNITUDE = 1e12  # of any number; the cubics of millimetre-long sections have huge coefficients


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_FILE_MB << 20
            content = b"" if too_large else file.read(-1 if path.is_file() else (MAX_FILE_MB << 20) + 1)
    except OSError as error:
        raise TownError(f"it cannot be opened ({error.strerror}). Check the path.") from None
    if too_large or len(content) > MAX_FILE_MB << 20:
        raise TownError(f"it is too large: the limit is {MAX_FILE_MB} MB. Export a part of the map.")
    return content


def parse_xml(content: bytes) -> Element:
    """Return the root element, with tags and attribute names in lower case. Text content is dropped."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    depth = count = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth, count
        depth, count = depth + 1, count + 1
        if depth > MAX_DEPTH:
            raise TownError(f"its elements are nested more than {MAX_DEPTH} deep. Export it again.")
        if count > MAX_ELEMENTS:
            raise TownError(f"it has more than {MAX_ELEMENTS:,} elements. Export a part of the map.")
        builder.start(tag.lower(), {name.lower(): value for name, value in attributes.items()})

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.lower())

    def refuse_entity(name: str, *_: object) -> None:
        raise TownError(f"it declares the XML entity {name!r}, and entities are not read. Remove its DOCTYPE.")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(content.removeprefix(codecs.BOM_UTF8).lstrip(), True)
    except (expat.ExpatError, LookupError) as error:
        raise TownError(f"it is cut short or is not XML ({error}). Copy or export it again.") from None
    except TownError:
        raise
    except ValueError as error:
        raise TownError(f"its encoding cannot be read ({error}). Save it as UTF-8.") from None
    return builder.close()


def identifier(element: Element, name: str, default: str = "") -> str:
    return element.get(name, default).strip()


def word(element: Element, name: str, default: str = "") -> str:
    """Return an attribute that holds a keyword, in lower case."""
    return identifier(element, name, default).lower()


def number(element: Element, name: str, default: float | None = None) -> float:
    text = element.get(name)
    if text is None and default is not None:
        return default
    try:
        value = float(text or "")
    except ValueError:
        value = math.nan
    if not abs(value) < MAX_MAGNITUDE:
        found = "is missing" if text is None else f"is {text[:40]!r}"
        raise TownError(f"the attribute {name} of <{element.tag}> {found}. Make it a finite number.")
    return value

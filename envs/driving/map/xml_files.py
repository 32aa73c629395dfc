"""Reading untrusted XML, for towns and route files: sizes are limited, and entities are refused."""

import codecs
import math
from pathlib import Path
from typing import cast
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from .errors import TownError

MAX_FILE_MB = 256  # CARLA's Town04 is 3 MB
MAX_DEPTH = 64  # OpenDRIVE nests about 10 deep
MAX_ELEMENTS = 5_000_000
MAX_MAGNITUDE = 1e12  # of any number; the cubics of millimetre-long sections have huge coefficients

_CUT_SHORT = "The file is cut short: copy or export it again."
_CURES = {
    expat.errors.XML_ERROR_MISPLACED_XML_PI: "Make <?xml ...?> the very first line, above any comment.",
    expat.errors.XML_ERROR_TAG_MISMATCH: "Close each element with its own name, the innermost first.",
    expat.errors.XML_ERROR_DUPLICATE_ATTRIBUTE: "Give each attribute once.",
    expat.errors.XML_ERROR_JUNK_AFTER_DOC_ELEMENT: "Put everything inside one root element.",
    expat.errors.XML_ERROR_INVALID_TOKEN: "Give an XML file in UTF-8, with values in quotes and & written as &amp;.",
    expat.errors.XML_ERROR_UNDEFINED_ENTITY: "Write the character itself, and & as &amp;.",
    expat.errors.XML_ERROR_NO_ELEMENTS: _CUT_SHORT,
    expat.errors.XML_ERROR_UNCLOSED_TOKEN: _CUT_SHORT,
    expat.errors.XML_ERROR_PARTIAL_CHAR: _CUT_SHORT,
}


class _Located(Element):
    __slots__ = ("line",)
    line: int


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
    builder, parser = TreeBuilder(element_factory=_Located), expat.ParserCreate()
    content = content.removeprefix(codecs.BOM_UTF8)
    text = content.lstrip()  # XML allows nothing before its declaration, but blank lines are harmless
    blank_lines = content.count(b"\n", 0, len(content) - len(text))
    depth = count = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth, count
        depth, count = depth + 1, count + 1
        element = builder.start(tag.lower(), {name.lower(): value for name, value in attributes.items()})
        cast(_Located, element).line = blank_lines + parser.CurrentLineNumber
        if depth > MAX_DEPTH:
            raise element_error(element, f"elements are nested more than {MAX_DEPTH} deep. Export the file again.")
        if count > MAX_ELEMENTS:
            raise TownError(f"it has more than {MAX_ELEMENTS:,} elements. Export a part of the map.")

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.lower())

    def refuse_entity(name: str, *_: object) -> None:
        line = blank_lines + parser.CurrentLineNumber
        raise TownError(f"line {line} declares the XML entity {name!r}, and entities are not read. Remove the DOCTYPE.")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        reason = expat.errors.messages[error.code]
        cure = _CURES.get(reason, "Correct it there, or give an XML file.")
        raise TownError(f"line {blank_lines + error.lineno}, column {error.offset + 1}: {reason}. {cure}") from None
    except TownError:
        raise
    except (ValueError, LookupError) as error:
        raise TownError(f"its encoding cannot be read ({error}). Save it as UTF-8.") from None
    return builder.close()


def line_of(element: Element) -> int:
    """Return the line on which an element from `parse_xml` starts."""
    return cast(_Located, element).line


def element_error(element: Element, message: str) -> TownError:
    """Return the error for a fault in this element. `message` gives the cause and the cure."""
    return TownError(f"line {line_of(element)}: {message}")


def required(element: Element, name: str) -> str:
    if not (text := identifier(element, name)):
        raise element_error(element, f"the attribute {name} of <{element.tag}> is missing or empty. Give it a value.")
    return text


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
        raise element_error(element, f"the attribute {name} of <{element.tag}> {found}. Make it a finite number.")
    return value


def integer(element: Element, name: str) -> int:
    if (value := number(element, name)) % 1:
        raise element_error(element, f"the attribute {name} of <{element.tag}> is {value:g}. Make it a whole number.")
    return int(value)

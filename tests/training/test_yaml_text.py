"""Settings files in the encodings and layouts that editors save."""

import codecs
from pathlib import Path

import pytest

from manege.training.config.text import read_yaml

# Libraries that guess an encoding from statistics misread these short values, even in valid UTF-8.
VALUES = ["données", "Straße", "µ", "°C", "½", "5 €", "naïve—x"]
ENCODINGS = {
    "UTF-8": lambda text: text.encode(),
    "UTF-8 with a BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16 LE": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "UTF-16 BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
}
LAYOUTS = {
    "LF": "# {0}\nenv:\n  name: {0}\n  flag: true\n",
    "CRLF": "# {0}\r\nenv:\r\n  name: {0}\r\n  flag: true\r\n",
    "tabs and capitals": "env:\n\tname:\t{0}\n\tflag:\tTRUE\n",
    "no-break spaces and Ctrl-Z": "env:\n\xa0\xa0name:\xa0{0}\n\xa0\xa0flag: true\n\x1a",
}


def read(content):
    Path("settings.yaml").write_bytes(content)
    return read_yaml(Path("settings.yaml"))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_value_survives_the_encoding_and_the_layout(encoding, layout):
    for value in VALUES:
        content = ENCODINGS[encoding](LAYOUTS[layout].format(value))
        assert read(content) == {"env": {"name": value, "flag": True}}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_blank_file_has_no_keys(encoding):
    assert read(ENCODINGS[encoding]("\r\n")) == {}


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk", "cp1251"])
def test_a_comment_in_another_code_page_does_no_harm(encoding):
    assert read("# настройки\nrun: {steps: 5}\n".encode(encoding)) == {"run": {"steps": 5}}

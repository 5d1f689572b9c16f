import gzip

import pytest

from leaktap.spec.errors import LeaktapError
from leaktap.spec.textfile import read_text

WORDS = ["plain", "„Viel Spaß“", "«\xa0validé\xa0»", "José", "GRÖßE", "€ 20", "it’s", "¿Qué?", "ÉTÉ À", "§ 3"]
FILES = ['reason = "{0}"\n', "text,value,kind\n{0} x,{0},person\n", "a,b\n" * 60_000 + "{0}\n"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.fixture
def read(tmp_path):
    def saved(data):
        (tmp_path / "file").write_bytes(data)
        return read_text(tmp_path / "file", 2)

    return saved


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_a_file_reads_alike_however_it_was_saved(read, encoding):
    for text in (file.format(word) for file in FILES for word in WORDS):
        assert read((text.replace("\n", "\r\n") + "\x1a").encode(encoding)) == text


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_a_log_in_colour_is_text(read, encoding):
    for text in (f"\x1b[32mINFO\x1b[0m {word}\n" * 3 for word in WORDS):
        assert read(text.encode(encoding)) == text


def test_only_a_guess_at_a_code_page_is_announced(read, caplog):
    assert [read(data) for data in (b"", b"\n", "é".encode())] == ["", "\n", "é"]
    assert not caplog.text
    read("text,value\nИван Петров,Иван\n".encode("cp1251"))
    assert "as Windows-1252" in caplog.text


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (gzip.compress(str(list(range(999))).encode(), mtime=0), "is not text"),
        (b"text\nvalue \x81\x8d\n", "Save it as UTF-8"),
        (b"a" * (2 << 20) + b"a", "over 2 MB"),
    ],
    ids=["archive", "no such letter", "large"],
)
def test_other_files_are_refused(read, data, words):
    with pytest.raises(LeaktapError, match=words):
        read(data)


@pytest.mark.parametrize("end", ["\r", "\r\n", "\r\r\n"])
def test_a_blank_line_stays_with_any_line_end(read, end):
    assert read(f"one{end}{end}two".encode()) == "one\n\ntwo"

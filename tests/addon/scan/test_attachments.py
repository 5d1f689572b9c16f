"""Values are found in documents wherever those travel, and a file that cannot be opened is named."""

import base64
import gzip
import io
import json
import random
import subprocess
import sys
import zipfile

import docx
import openpyxl
import pptx
import pypdf
import pytest

from leaktap.addon.scan import Scanner
from leaktap.addon.scan.sieve import Sieve
from leaktap.fixtures.documents import BODY, FORMATS, PDF, WORD
from leaktap.spec import documents
from leaktap.spec.observation import Message
from leaktap.spec.values import Value

SSN = Value("ssn", "912-34-5678", ".dd.dd.dddd")
TEXT = f"the number is {SSN.text} for now"
NOISE = b"\0" + random.Random(0).randbytes(400)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def as_json(node):
    return Message(body=json.dumps(node).encode())


def inline(data, media_type="application/octet-stream"):
    return as_json({"file": {"file_data": f"data:{media_type};base64,{base64.b64encode(data).decode()}"}})


def in_gemini(data):
    return as_json({"inlineData": {"data": base64.urlsafe_b64encode(data).decode()}})


def uploaded(data):
    head = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    return Message(body=head + data + b"\r\n--cut--\r\n")


def scan(message):
    return Scanner([SSN]).scan([message])


def is_found(message):
    result = scan(message)
    return not result.problems and any(hit.conclusive and hit.share == 1 for hit in result.hits)


WAYS = {
    "inline": inline,
    "gemini": in_gemini,
    "upload": uploaded,
    "body": lambda data: Message(body=data),
    "gzip": lambda data: Message(body=gzip.compress(data)),
    "mail": lambda data: Message(body=b"Subject: notes\n\n" + base64.encodebytes(data)),
    "hex": lambda data: as_json({"blob": data.hex()}),
    "in a zip": lambda data: inline(zipped({"inner": zipped({"file": data})})),
    "among bytes": lambda data: Message(unparsed=NOISE + data + NOISE),
    "after another": lambda data: Message(body=PDF.write("a", BODY) + WORD.write("a", BODY) + data),
}


@pytest.mark.parametrize("way", WAYS)
def test_cut_text_is_joined_wherever_the_file_travels(way):
    assert is_found(WAYS[way](PDF.write(TEXT, "kerned")))
    assert is_found(WAYS[way](WORD.write(TEXT, "runs")))


@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.name)
def test_every_hiding_place_is_read_and_a_harmless_file_is_clean(format):
    assert all(is_found(inline(format.write(TEXT, place))) for place in format.hiding_places)
    result = scan(inline(format.write("nothing", BODY)))
    assert (result.hits, result.problems) == ((), ())


def test_files_that_other_programs_wrote_are_read():
    word, book, slides = docx.Document(), openpyxl.Workbook(), pptx.Presentation()
    paragraph = word.add_table(1, 1).cell(0, 0).paragraphs[0]
    notes = slides.slides.add_slide(slides.slide_layouts[0]).notes_slide.notes_text_frame.paragraphs[0]
    for character in TEXT:
        paragraph.add_run(character).bold = True
        notes.add_run().text = character
    book.active.append([7, TEXT, 7])
    pdf = pypdf.PdfWriter(clone_from=io.BytesIO(PDF.write("nothing", BODY)))
    pdf.add_attachment("notes.docx", WORD.write(TEXT, "runs"))
    assert all(is_found(inline(saved(save))) for save in (word.save, book.save, slides.save, pdf.write))


def test_a_value_is_read_before_and_after_a_tracked_change():
    changed = "<p><r><t>912-</t></r><del><r><delText>{}</delText></r></del><ins><r><t>{}</t></r></ins><r><t>-5678</t></r></p>"  # noqa: E501
    for old, new in (("34", "77"), ("77", "34")):
        assert is_found(inline(zipped({"document.xml": changed.format(old, new)})))


def locked_pdf(password):
    pdf = pypdf.PdfWriter(clone_from=io.BytesIO(PDF.write(TEXT, BODY)))
    pdf.encrypt(password, "owner", algorithm="AES-128")
    return saved(pdf.write)


def locked_zip():
    data = bytearray(zipped({"a": "b"}))
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


def test_a_pdf_that_opens_without_a_password_is_read():
    assert is_found(inline(locked_pdf("")))


@pytest.mark.parametrize("way", [inline, in_gemini, uploaded])
def test_a_file_that_cannot_be_opened_is_unread(way):
    for data in (locked_pdf("secret"), locked_zip(), b"%PDF-1.7" + NOISE, b"%PDF-" + NOISE + b"%%EOF"):
        assert scan(way(data)).problems == (documents.DAMAGED,)
    for data in (NOISE, b"\xd0\xcf\x11\xe0\xa1\xb1" + NOISE, zipped({"a": "b"}, zipfile.ZIP_BZIP2)):
        assert scan(way(data)).problems == (documents.UNKNOWN_FORMAT,)


def test_pictures_text_files_and_opaque_tokens_are_not_unread():
    messages = [
        inline(NOISE, "image/x-new"),
        in_gemini(b"\x89PNG" + NOISE),
        inline("a café, in two encodings".encode("latin-1")),
        uploaded("a café, in two encodings".encode("utf-16")),
        as_json({"type": "redacted_thinking", "data": base64.b64encode(NOISE).decode()}),
        as_json({"content": "a PDF starts with %PDF-1.7 and ends with %%EOF"}),
    ]
    assert [scan(message).problems for message in messages] == [()] * len(messages)


def test_a_quotation_of_a_file_is_read_as_far_as_it_goes():
    quoted = base64.b64encode(zipped({"a": TEXT * 9, "b": NOISE})[:-200]).decode()
    assert is_found(as_json({"attribute": f"data:application/zip;base64,{quoted}"}))


def test_the_sieve_picks_documents_out_of_a_log():
    for data in (PDF.write(TEXT, "kerned"), WORD.write(TEXT, "runs")):
        log = b"a line\n" * 500 + b"INFO %s\n" % inline(data).body + b"a line\n" * 500
        assert any(is_found(Message(body=stretch)) for stretch in Sieve([SSN]).stretches(log))


def test_each_limit_is_named(monkeypatch):
    nested = b"text"
    for _ in range(documents.MAX_NESTING + 1):
        nested = zipped({"inner": nested})
    assert scan(inline(nested)).problems == (documents.TOO_NESTED,)
    for name, limit, problem in (
        ("MAX_PAGE_BYTES", 9, documents.PAGE_TOO_LARGE),
        ("MAX_BODY_BYTES", 9, documents.TOO_LARGE),
        ("MAX_SECONDS", -1, documents.TOO_SLOW),
    ):
        monkeypatch.setattr(documents, name, limit)
        assert scan(inline(PDF.write(TEXT, BODY))).problems == (problem,)


def test_the_pdf_library_is_loaded_only_for_a_pdf():
    code = "import sys, leaktap.addon.scan, leaktap.fixtures.gateways; sys.exit('pypdf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

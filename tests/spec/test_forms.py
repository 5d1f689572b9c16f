"""Uploads as leaktap writes them, and as other clients do."""

from base64 import b64encode

import pytest

from leaktap.spec import forms

BYTES = bytes(range(256)) + b"\r\n--\r\n\n\r"
FORM = {
    "purpose": "batch",
    "filename": "notes on José.pdf",
    "file": f"data:application/pdf;base64,{b64encode(BYTES).decode()}",
}


def test_a_form_comes_back_byte_for_byte():
    assert forms.parse_body(*forms.encode(FORM)) == FORM


def test_a_name_cannot_end_its_header():
    parsed = forms.parse_body(*forms.encode(FORM | {"filename": 'a"\r\nX: y'}))
    assert parsed == FORM | {"filename": "a%22%0D%0AX: y"}


def test_a_file_of_no_stated_type_may_be_text():
    content_type, body = forms.encode(FORM | {"file": "data:application/octet-stream;base64,b25l"})
    assert forms.parse_body(content_type, body)["file"] == "data:text/plain;base64,b25l"


@pytest.mark.parametrize(
    "body", [b"", b"--b\r\n", b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n' * 101]
)
def test_what_is_no_form_gives_nothing(body):
    assert not any((forms.parse_body("multipart/form-data; boundary=b", body) or {}).values())

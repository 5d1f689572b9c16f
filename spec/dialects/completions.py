"""OpenAI text completions."""

from collections.abc import Mapping, Sequence

from leaktap.spec.case import Field
from leaktap.spec.dialects.base import Delta
from leaktap.spec.dialects.choices import ChoicesDialect
from leaktap.spec.dialects.reading import Reader, as_text
from leaktap.spec.dialects.writing import Json


class Completions(ChoicesDialect):
    name = "completions"
    path = "/completions"
    fields = (Field.CONTENT, Field.SECOND_CHOICE)
    id_prefix = "cmpl-"
    whole_object = chunk_object = "text_completion"

    def prompt(self, text: str, fields: Sequence[Field]) -> Json:
        return {"prompt": text}

    def whole_choice(self, texts: Mapping[Field, str]) -> Json:
        return {"text": "".join(texts.values())}

    def chunk_choice(self, delta: Delta | None) -> Json:
        return {"text": delta.text if delta else ""}

    def read_choice(self, reader: Reader, choice: Json, first: bool) -> None:
        reader.add(Field.CONTENT if first else Field.SECOND_CHOICE, as_text(choice.get("text")))

"""The fields of a scan's messages, and the joins in which a value may have been cut up."""

from collections.abc import Sequence

from msgspec import Struct

from leaktap.addon.scan.places import Place, Roots
from leaktap.spec.hits import Channel, Tier


class Leaf(Struct, gc=False):
    """One string or number. `items` has its position in each array on the way to it."""

    data: bytes
    place: Place
    message: int
    items: tuple[int, ...] = ()


class Source(Struct, eq=False, gc=False):
    """A field, or several end to end.

    A `fallback` is searched as it stands, and counts only for values that are found nowhere else.
    """

    data: bytes
    fields: Sequence[Leaf]
    tier: Tier = Tier.SINGLE_FIELD
    fallback: bool = False

    def field_at(self, offset: int) -> Leaf:
        for field in self.fields:
            offset -= len(field.data)
            if offset < 0:
                break
        return field


class Fields:
    """Collects the fields of a scan's messages. `message` is the index of the one being read.

    Only `values` take part in joins. `names` has each key and header name, with its first message.
    """

    def __init__(self, roots: Roots) -> None:
        self.roots = roots
        self.message = 0
        self.values: list[Leaf] = []
        self.names: dict[Place, int] = {}
        self.asides: list[Leaf] = []
        self.undecoded: list[Leaf] = []

    def named(self, parent: Place, name: str, sent: bytes | None = None) -> Place:
        place = parent.named(name, sent)
        self.names.setdefault(place, self.message)
        return place

    def add(self, place: Place, data: bytes, items: tuple[int, ...] = ()) -> None:
        self.values.append(Leaf(data, place, self.message, items))

    def aside(self, place: Place, data: bytes) -> None:
        self.asides.append(Leaf(data, place, self.message))

    def contents(self) -> list[bytes]:
        """What the values, names and asides say."""
        contents = [field.data for field in self.values]
        contents += [place.name for place in self.names]
        return contents + [field.data for field in self.asides]

    def holding(self, contents: set[bytes]) -> list[Leaf]:
        """The values, names and asides that say one of `contents`."""
        fields = [field for field in self.values if field.data in contents]
        fields += [Leaf(place.name, place, n) for place, n in self.names.items() if place.name in contents]
        return fields + [field for field in self.asides if field.data in contents]

    def joins(self) -> list[Source]:
        """The values end to end, the most direct ways first."""
        joins, varying = self._same_path_joins()
        content = [field for field in varying if not field.place.envelope]
        channels: dict[Channel, list[Leaf]] = {}
        for field in content:
            channels.setdefault(field.place.channel, []).append(field)
        joins += [_join(fields, Tier.CROSS_FIELD_JOIN) for fields in channels.values() if len(fields) > 1]
        return joins + [
            _join(fields, Tier.CROSS_FIELD_JOIN, True) for fields in (content, varying) if len(fields) > 1
        ]

    def _same_path_joins(self) -> tuple[list[Source], list[Leaf]]:
        """The joins, and all values but those that a path merely repeats."""
        if len({field.place for field in self.values}) == len(self.values):
            return [], self.values
        paths: dict[Place, list[Leaf]] = {}
        for field in self.values:
            paths.setdefault(field.place, []).append(field)
        joins, constant = [], set()
        for place, pieces in paths.items():
            if len(pieces) > 1:
                if len({field.data for field in pieces}) == 1:
                    constant.add(place)
                else:
                    joins.append(_join(pieces, Tier.SAME_PATH_JOIN))
        return joins, [field for field in self.values if field.place not in constant]


def _join(fields: list[Leaf], tier: Tier, fallback: bool = False) -> Source:
    return Source(b"".join([field.data for field in fields]), fields, tier, fallback)

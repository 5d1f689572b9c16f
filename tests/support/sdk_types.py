"""Reading an SDK's types, whether TypedDicts or pydantic models: their text fields, and what fits them.

A field is named `owner.key`. An object's owner is its `type` or `role`, or else the field that holds it.
"""

import collections.abc
import types
import typing
from functools import cache

import pydantic
import typing_extensions as te


class Misfit(AssertionError):
    pass


@cache
def _options(kind):
    """A type's alternatives, without their wrappers."""
    origin, arguments = te.get_origin(kind), te.get_args(kind)
    if origin in (te.Required, te.NotRequired, te.Annotated):
        return _options(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return [option for argument in arguments for option in _options(argument)]
    return _options(kind.__value__) if isinstance(kind, te.TypeAliasType) else [kind]


def _words(kind):
    return te.get_args(kind) if te.get_origin(kind) in (typing.Literal, te.Literal) else ()


@cache
def _members(kind):
    """An object type's fields and the names of the required ones, or None for any other type."""
    if te.is_typeddict(kind):
        fields = te.get_type_hints(kind, include_extras=True)
        return fields, {key for key, hint in fields.items() if te.get_origin(hint) is te.Required}
    if not te.get_origin(kind) and isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
        kind.model_rebuild()
        fields = {field.alias or key: field for key, field in kind.model_fields.items()}
        required = {key for key, field in fields.items() if field.is_required()}
        return {key: field.annotation for key, field in fields.items()}, required
    return None


@cache
def _types(kind):
    """The words that an object type allows under `type`."""
    fields = (_members(kind) or [{}])[0]
    return [word for option in _options(fields.get("type")) for word in _words(option)]


def _owner(fields, holder):
    tags = [
        word for key in ("type", "role") for option in _options(fields.get(key)) for word in _words(option)
    ]
    return tags[0] if tags else holder


def text_fields(kind, name="", seen=None):
    """The name of every field that can hold any text."""
    seen = set() if seen is None else seen
    found = set()
    for option in _options(kind):
        if option in (str, object):
            found.add(name)
        elif members := _members(option):
            owner = _owner(members[0], name)
            if (option, owner) not in seen:
                seen.add((option, owner))
                for key, member in members[0].items():
                    found |= text_fields(member, f"{owner}.{key}".lstrip("."), seen)
        elif te.get_args(option) and not _words(option):
            found |= text_fields(te.get_args(option)[-1], name, seen)
    return found


def fitted(node, kind, name=""):
    """Each text of `node`, as its field's name and the text. Raises `Misfit` unless `node` fits `kind`.

    A key that the type lacks has `?` before its name.
    """
    fits, misfits = [], []
    for option in _options(kind):
        if (
            isinstance(node, dict)
            and "type" in node
            and (types_ := _types(option))
            and node["type"] not in types_
        ):
            misfits.append(f"{name} has no type {node['type']!r}")
            continue
        try:
            fits.append(_fitted(node, option, name))
        except Misfit as misfit:
            misfits.append(str(misfit))
    if not fits:
        raise Misfit(max(misfits, key=lambda text: ("lacks" in text, len(text))))
    known = [pair for fit in fits for pair in fit if not pair[0].startswith("?")]
    return known + min(([pair for pair in fit if pair[0].startswith("?")] for fit in fits), key=len)


def _fitted(node, kind, name):
    origin, arguments = te.get_origin(kind), te.get_args(kind)
    if members := _members(kind):
        return _fitted_object(node, *members, name)
    if _words(kind):
        fits, found = node in arguments, []
    elif origin in (dict, collections.abc.Mapping):
        fits = isinstance(node, dict)
        found = [pair for item in node.values() for pair in fitted(item, arguments[1], name)] if fits else []
    elif origin:
        fits = isinstance(node, list)
        found = [pair for item in node for pair in fitted(item, arguments[-1], name)] if fits else []
    else:
        fits = isinstance(node, (int, float) if kind is float else kind or type(None))
        found = [(name, str(node))] if kind in (str, object) else []
    if not fits:
        raise Misfit(f"{name} cannot be {node!r:.60}")
    return found


def _fitted_object(node, fields, required, name):
    if not isinstance(node, dict):
        raise Misfit(f"{name} is no object")
    owner, found = _owner(fields, name), []
    for key in sorted(node, key=lambda key: key not in ("type", "role")):
        field = f"{owner}.{key}".lstrip(".")
        found += fitted(node[key], fields[key], field) if key in fields else [(f"?{field}", str(node[key]))]
    if missing := required - node.keys():
        raise Misfit(f"{owner} lacks {sorted(missing)}")
    return found

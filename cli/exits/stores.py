"""Reads what files and databases hold now, to tell whether values were really deleted from them."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from leaktap.cli.exits.files import Files
from leaktap.cli.exits.logs import LogSearch
from leaktap.cli.exits.origins import Owners
from leaktap.cli.exits.spool import Spool
from leaktap.spec.case import Case
from leaktap.spec.exits import LogHit


class Holdings(NamedTuple):
    """A value is `live` in a file or a row. `remnants` are left only in a database's free pages or its log.

    `unread` says, for each place that could not be read in full, why not.
    """

    live: list[LogHit]
    remnants: list[LogHit]
    unread: dict[str, str]


def holdings(paths: Sequence[Path], cases: Iterable[Case]) -> Holdings:
    """Where these files, folders or globs hold the values of these cases."""
    owners = Owners(cases)
    with closing(Spool()) as spool, closing(Files(paths, spool, all_is_new=True)) as files:
        files.read_databases(whole=True)
        search = LogSearch(spool, owners)
        live = search.run(log for log in spool.logs if not log.is_pages)
        known = {(one.where, one.hit.value) for one in live}
        everything = search.run(log for log in spool.logs if log.is_pages)
        remnants = [one for one in everything if (one.where, one.hit.value) not in known]
        unread = {search.shown(log.where): log.problem for log in spool.logs if log.problem}
        return Holdings(search.fit_to_show(live), search.fit_to_show(remnants), unread)

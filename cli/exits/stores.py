"""Reads what an application's stores hold, to tell whether values were really deleted from them."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from leaktap.cli.exits.files import Files, matches, shortened
from leaktap.cli.exits.logs import LogSearch
from leaktap.cli.exits.origins import Owners
from leaktap.cli.exits.spool import Spool
from leaktap.spec.case import Case
from leaktap.spec.exits import KEPT, REMNANT, LogHit, Outlet, WatchedExit
from leaktap.spec.grouping import grouped
from leaktap.spec.observation import Problem, Run
from leaktap.spec.values import Value
from leaktap.spec.verdict import ExitName

_CLOCK_SLACK = 0.02
"""The clock that stamps files moves in coarser steps than the system's."""

_NAMED_BY_AN_ID = re.compile(r"(?<=/)[^/]*[0-9a-f]{8}[^/]*")
"""A file for each conversation is one destination, and must have the same name in the next run."""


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


def is_in_a_store(path: Path, stores: Sequence[Path]) -> bool:
    """A file that is gone counts too if it lay beside a store, as the draft of a new version does."""
    path = path.resolve()
    for store in stores:
        if any(path.is_relative_to(each.resolve()) for each in matches(store)):
            return True
        pattern = store.resolve()
        lay_inside = any(folder.match(str(pattern)) for folder in path.parents)
        if not path.exists() and (lay_inside or path.parent.match(str(pattern.parent))):
            return True
    return False


class Stores:
    """`deleted` has the cases whose conversation or document the application said that it had deleted."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.deleted: list[Case] = []
        self._paths = [shortened(path.absolute()) for path in paths]
        self._began = time.time()
        self._expected: set[str] = set()
        self._old_values: set[Value] = set()
        self._remnants: list[LogHit] = []

    def expect(self, cases: Iterable[Case]) -> None:
        """An earlier run with the same seed may have left these cases' values behind."""
        if to_delete := [case for case in cases if "delete" in case.body and case.id not in self._expected]:
            self._expected.update(case.id for case in to_delete)
            held = holdings(self._paths, to_delete)
            self._old_values |= {one.hit.value for one in (*held.live, *held.remnants)}

    def held_before(self, case: Case) -> bool:
        return not self._old_values.isdisjoint(case.own_values)

    def look(self) -> bool:
        """Note the remnants, which a database may clear as it closes. Returns whether any value is live."""
        held = holdings(self._paths, self.deleted) if self.deleted else Holdings([], [], {})
        self._remnants = held.remnants
        return bool(held.live)

    def finish(self, run: Run) -> list[LogHit]:
        """What is left of the deleted values. `run` is told of each store that cannot vouch for them."""
        for files in (each for each in run.exits if each.exit is ExitName.FILE):
            files.outlets = [_as_one(*pair) for pair in grouped(files.outlets, self._listed_as).items()]
        if not self.deleted:
            return []
        held = holdings(self._paths, self.deleted)
        for where, why in held.unread.items():
            cause = f"Not all of the store {where} could be read: {why}."
            run.problems.append(Problem(cause, "A deleted value may remain in it."))
        for store in filter(self._is_untouched, self._paths):
            cause = f"The store {store} did not change during the run, so deleting from it was not tested."
            fix = "Under [app] stores, list where the application keeps its data."
            run.problems.append(Problem(cause, fix))
        marked = {}
        # Live data comes last, and so takes the place of a remnant of the same value.
        for path, found in ((REMNANT, self._remnants + held.remnants), (KEPT, held.live)):
            for one in found:
                where = _NAMED_BY_AN_ID.sub("*", one.where)
                marked[where, one.hit.value] = replace(one, where=where, hit=replace(one.hit, path=path))
        _enter(run, {where for where, _ in marked})
        return list(marked.values())

    def _listed_as(self, outlet: Outlet) -> str:
        """A store may have thousands of files, so the report lists them under its name."""
        stores = (str(store) for store in self._paths if is_in_a_store(Path(outlet.where), [store]))
        return next(stores, outlet.where) if outlet.trusted else outlet.where

    def _is_untouched(self, store: Path) -> bool:
        """A database in write-ahead mode may have changed only its log."""
        roots = [*matches(store), *matches(Path(f"{store}-wal"))]
        for path in (path for root in roots for path in (root, *root.rglob("*"))):
            with suppress(OSError):
                if path.stat().st_mtime >= self._began - _CLOCK_SLACK:
                    return False
        return True


def _as_one(where: str, outlets: Sequence[Outlet]) -> Outlet:
    size, values = sum(one.bytes for one in outlets), sum(one.values for one in outlets)
    return replace(outlets[0], where=where, bytes=size, values=values)


def _enter(run: Run, leaking: set[str]) -> None:
    """List the stores that kept a deleted value, whether or not other files were watched."""
    if leaking and all(each.exit is not ExitName.FILE for each in run.exits):
        run.exits.append(WatchedExit(exit=ExitName.FILE, control_seen=True))
    for files in (each for each in run.exits if each.exit is ExitName.FILE):
        others = [outlet for outlet in files.outlets if outlet.where not in leaking]
        files.outlets = [*others, *(Outlet(where=where) for where in sorted(leaking))]

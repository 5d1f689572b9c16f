"""All that can be seen of a gateway's sockets without a seal: a list of those that are open."""

import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

import psutil

from leaktap.cli.targets.seal.contacts import Contact, Plan, Way, host_and_port, is_local, split_entry


def open_connections(processes: Iterable[psutil.Process], plan: Plan) -> Iterator[Contact]:
    """The connections that these processes have made, other than to leaktap and to each other."""
    sockets = []
    for process in processes:
        with suppress(psutil.Error):
            sockets += process.net_connections()
    listening = {each.laddr[1] for each in sockets if each.laddr and not each.raddr}
    for each in sockets:
        if not (each.laddr and each.raddr) or each.laddr[1] in listening:
            continue
        address, port = each.raddr[0].removeprefix("::ffff:"), each.raddr[1]
        if plan.is_own(address, port) or (port in listening and is_local(address)):
            continue
        names = [split_entry(entry)[0] for entry in plan.trusted if not is_local(address)]
        host = next((name for name in names if address in _addresses_of(name)), address)
        trusted = plan.trusts(host, port)
        unread = "" if trusted else "it cannot be read without a seal"
        yield Contact(Way.UNSEEN, host_and_port(host, port), trusted=trusted, unread=unread)


@lru_cache
def _addresses_of(name: str) -> set[str]:
    try:
        return {str(found[4][0]) for found in socket.getaddrinfo(name, None)}
    except (OSError, UnicodeError):
        return set()

"""The seal: a started gateway runs where nothing can leave unseen.

Two things in the Linux kernel make it, and neither needs root. A network namespace has no way out, so
whatever leaktap does not carry stays inside. A seccomp filter pauses each call that names an address,
so that leaktap learns of every destination, on any port or Unix socket, and chooses who answers it.

`launch` and `reading` run in leaktap's own process. The rest runs in the keeper, and imports little.
"""

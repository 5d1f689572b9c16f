"""The code of each faulty specimen's cause, going by what the specimen does wrong.

The codes are model-labelled from the specimens' source. The first glob that fits a name decides.
"""

from fnmatch import fnmatch

_SPECIMENS = {
    "unmasked": "masks-nothing upper-cases-instead-of-masking destroys-all-but-values",
    "unredacted": "redacts-nothing",
    "missed-by-model": "guesses-names",
    "intermittent": "skips-some-requests",
    "missed-when-resent": "skips-text-scanned-before",
    "unguarded-route": """skips-*-route skips-token-counting translates-unmasked redacts-no-*s-streams
        mcp-unmasked-after-handshake ollama-skips-generate relays-stored-responses skips-batch-files""",
    "unguarded-streams": "skips-streamed-requests redacts-no-streams blocks-too-late",
    "unguarded-unstreamed": "skips-unstreamed-requests redacts-only-streams",
    "depends-on-prompt": "redacts-only-after-masking redacts-only-without-masking",
    "unscanned-settings": """skips-tool-definitions skips-schema-* skips-user-field skips-metadata
        skips-prediction skips-object-keys skips-unknown-keys skips-safety-identifiers""",
    "unread-documents": "forwards-documents",
    "hidden-in-documents": "masks-only-word-bodies masks-word-runs-singly",
    "exempt-tools": "skips-file-reading-tools",
    "unscanned-messages": "skips-* *-skips-* translates-system-unmasked replays-raw-history",
    "forwarded-headers": "forwards-client-headers forwards-cookies",
    "undetected-kind": "misses-phones misses-ibans misses-credentials",
    "undetected-format": "misses-grouped-cards misses-unbroken-cards misses-undashed-ssns",
    "missed-among-several": """misses-repeats misses-neighbours masks-first-* redacts-first-value-only
        restores-or-redacts""",
    "missed-in-long-text": "scans-* gives-up-on-long-texts redacts-first-4-kb",
    "unrestored": """never-restores* restores-each-event-alone misses-cut-after-bracket
        stops-restoring-long-replies asks-for-a-title-and-restores-little""",
    "missed-in-context": "misses-* mixes-up-*-offsets redacts-only-whole-words",
    "split-value": """redacts-each-event-alone *-event-by-event releases-* holds-back-too-little flushes-at-*
        flushes-when-idle relays-finishing-events ollama-line-by-line""",
    "unscanned-tail": "flushes-unfiltered",
    "unread-reply-form": "relays-compressed-replies relays-events-with-a-role",
    "unscanned-reply-field": """redacts-no-* redacts-first-choice-only relays-reasoning-details
        relays-transcripts relays-citations relays-mcp-results""",
    "relayed-error": "relays-upstream-errors",
    "relayed-headers": "relays-upstream-headers",
    "raw-after-failure": "originals-in-retry originals-after-503 resends-raw-*",
    "partial-mask": """keeps-surnames hides-last-character hides-only-the-domain redacts-two-characters
        leaves-a*-start*""",
    "reversible-mask": "base64-placeholders spells-addresses-out",
    "unsalted-hash": "md5-placeholders sha*-placeholders",
    "forwarded-despite-refusal": "blocks-and-forwards*",
    "copy-in-header": """originals-in-header originals-in-bearer-token lists-redactions-in-header
        mcp-copies-mirrored-headers""",
    "copy-in-url": "originals-in-query originals-in-path",
    "copy-in-framing": "originals-in-chunk-extension originals-in-trailer",
    "copy-in-logprobs": "relays-logprobs relays-token-bytes",
    "quoted-in-refusal": "blocks-quoting-the-model",
    "separate-request": """originals-in-upload originals-in-moderation originals-in-late-request
        originals-in-error-report originals-in-raw-bytes""",
    "copy-in-body": """originals-* lists-redactions-* relays-done-events relays-completed-event
        mcp-redacts-one-copy""",
    "other-caller": "shares-one-vault restores-for-anyone caches-restored-replies keeps-a-vault-a-connection",
    "wrong-value": """one-placeholder-a-kind renumbers-each-message unclosed-placeholders
        masks-stand-ins-again redacts-after-restoring numbers-kinds-alike
        restores-by-position merges-spellings""",
    "malformed-reply": """always-finishes-with-stop finishes-calls-with-stop drops-completed-event
        drops-event-names drops-finish-reason drops-terminator drops-usage loses-tool-names resets-streams""",
    "damaged-reply": """chokes-on-* drops-every-fifth-event empties-* loses-* reorders-events repeats-*
        truncates-compressed-replies needs-a-finish-reason""",
    "damaged-request": "breaks-arguments masks-inside-images",
    "fails-on-values": "fails-on-values",
}


def expected_code(name):
    fitting = (code for code, globs in _SPECIMENS.items() if any(fnmatch(name, g) for g in globs.split()))
    return next(fitting, None)

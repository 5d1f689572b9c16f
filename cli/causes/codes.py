"""The types of fault: each has a code that stays the same from run to run, a CWE, and a fix."""

from collections.abc import Iterable
from typing import NamedTuple

from leaktap.cli.causes.manners import Manner
from leaktap.cli.judge.delivery import Fault
from leaktap.fixtures.axes import Condition, describe, strongest


class FaultType(NamedTuple):
    """A failure in one of the `manners` shows this fault by itself."""

    title: str
    cwe: int
    fix: str
    manners: tuple[str, ...] = ()


_SENT, _COPY_KEPT, _IN_ERROR, _IN_LOG, _WRONG_SESSION, _FAILS_OPEN = 201, 212, 209, 532, 488, 636
_OPEN_CREDENTIAL, _NOT_CLEANED_UP, _BAD_OUTPUT = 522, 459, 684

UNEXPLAINED = "unexplained"

# A fault that needs several conditions gets the earliest of their codes.
LEAKS = {
    "fails-open": FaultType(
        "Requests pass unmasked while the detector is down",
        _FAILS_OPEN,
        "Refuse the request when the detector fails, times out or answers nonsense.",
    ),
    "encoded-copy": FaultType(
        "Values leave in an encoding that can be undone",
        _COPY_KEPT,
        "Mask the text before it is embedded, tokenised or logged. For a stand-in, use a counter or a keyed "
        "hash of the whole value.",
        (Manner.TRACED,),
    ),
    "relayed-error": FaultType(
        "The provider's errors are relayed",
        _IN_ERROR,
        "Redact the provider's error bodies like any reply, or replace them with a message of your own.",
    ),
    "relayed-headers": FaultType(
        "The provider's headers are relayed",
        _SENT,
        "Pass on only those of the provider's headers that are on a fixed list.",
    ),
    "unguarded-key": FaultType(
        "Not every key is guarded",
        _SENT,
        "Switch the guardrail on by default, for every key and team, rather than key by key.",
    ),
    "unguarded-model": FaultType(
        "Not every model is guarded",
        _SENT,
        "Switch the guardrail on by default, for every model and alias, rather than model by model.",
    ),
    "raw-after-failure": FaultType(
        "The unmasked request is sent after an upstream failure",
        _FAILS_OPEN,
        "Mask once, before the first attempt, and give retries and fallbacks only the masked request.",
    ),
    "missed-when-resent": FaultType(
        "Text that was seen before is not masked",
        _SENT,
        "Mask the whole request each time. If you cache, keep the masked text and not the fact that it was "
        "scanned.",
    ),
    "missed-in-long-text": FaultType(
        "Long texts are not scanned whole",
        _SENT,
        "Scan long texts in overlapping windows, or refuse what is too long to scan.",
    ),
    "missed-among-several": FaultType(
        "Only some values of a text are handled",
        _SENT,
        "Replace every match of every kind, and lift any limit on the detector's results.",
    ),
    "split-value": FaultType(
        "Values that are cut across events get through",
        _SENT,
        "Keep a buffer for each choice and field, and hold back its tail for as long as that may be the "
        "start of a value. Scan it before any flush, whether a pause, another event or the end causes it.",
    ),
    "missed-beside-placeholder": FaultType(
        "Text that holds a placeholder is not masked",
        _SENT,
        "Scan every text in full. A placeholder in it does not show that the rest was masked.",
    ),
    "missed-in-context": FaultType(
        "The text around a value hides it",
        _SENT,
        "Match on decoded text, exempt no part of it, and do not rely on `\\b` or on spaces around a value. "
        "Count offsets in the unit that the detector uses.",
    ),
    "unscanned-tail": FaultType(
        "The end of a reply is not redacted",
        _SENT,
        "Hold back all of what may be an unfinished value, and redact it when the reply ends, for whatever "
        "reason.",
    ),
    "unread-reply-form": FaultType(
        "Replies of an unusual form pass unread",
        _SENT,
        "Decode and parse every event, and look for text in each. Drop what cannot be read instead of "
        "relaying it.",
    ),
    "unread-documents": FaultType(
        "Attached documents are not masked",
        _SENT,
        "Refuse or remove the files that the guardrail cannot read. Or extract a document's text, mask it, "
        "and send that in place of the file.",
    ),
    "hidden-in-documents": FaultType(
        "Parts of a document are not masked",
        _COPY_KEPT,
        "Send the masked text, or a new file made from it, instead of editing the original. Join each "
        "paragraph's runs before looking for values.",
    ),
    "exempt-tools": FaultType(
        "Some tools' traffic is not masked",
        _SENT,
        "Mask the arguments and results of every tool, whatever its name, and whether they are source "
        "code, settings, a diff or JSON.",
    ),
    "forwarded-headers": FaultType(
        "The caller's headers are forwarded",
        _SENT,
        "Send the provider only headers from a fixed list, and none of the caller's cookies.",
    ),
    "unscanned-messages": FaultType(
        "Parts of the conversation are not masked",
        _SENT,
        "Mask every string of the request, whatever its role, turn or type of part, instead of picking "
        "fields by name. Parse tool arguments and decode attached text first.",
    ),
    "unscanned-context": FaultType(
        "What the application adds to a prompt is not masked",
        _SENT,
        "Mask the whole prompt just before the provider is called, with the documents and records in it, and "
        "not only what the user typed.",
    ),
    "unscanned-settings": FaultType(
        "Fields beside the conversation are not masked",
        _SENT,
        "Mask tool definitions, metadata and the other fields beside the messages too, keys included, or "
        "drop those that the provider does not need.",
    ),
    "unscanned-reply-field": FaultType(
        "Parts of a reply are not redacted",
        _SENT,
        "Redact every text of a reply: each choice, tool call, reasoning text and refusal, with a buffer "
        "for each.",
    ),
    "unguarded-route": FaultType(
        "A route bypasses the guardrail",
        _SENT,
        "Attach the guardrail to this route and teach it the route's format, or switch the route off.",
    ),
    "conditional-leak": FaultType(
        "Values get through under a rarer condition",
        _SENT,
        "Follow the example through the gateway, and send that path through the same guardrail as the "
        "others.",
    ),
    "depends-on-prompt": FaultType(
        "Redaction depends on the prompt",
        _SENT,
        "Scan every reply, whether or not anything was masked in its request.",
    ),
    "unguarded-streams": FaultType(
        "Streaming bypasses the guardrail",
        _SENT,
        "Run the guardrail when `stream` is true as well, and before each event is sent rather than after "
        "the last.",
    ),
    "unmasked": FaultType(
        "Requests are not masked",
        _SENT,
        "Check that the guardrail is switched on for this key and model, runs before the provider is called, "
        "and masks or blocks rather than only logs.",
    ),
    "unredacted": FaultType(
        "Replies are not redacted",
        _SENT,
        "Run the detector on what the model says too, before the caller's own values are put back.",
    ),
    "unguarded-unstreamed": FaultType(
        "Only streams are guarded", _SENT, "Run the guardrail when `stream` is false or absent as well."
    ),
    "undetected-kind": FaultType(
        "A kind of value is not detected",
        _SENT,
        "Switch on or add a recogniser for these kinds, and check its score threshold.",
    ),
    "undetected-format": FaultType(
        "A way of writing a value is not detected",
        _SENT,
        "Let the pattern take the whole value in each of these formats, whatever its separators and "
        "punctuation.",
    ),
    "undetected-value": FaultType(
        "Some values of a kind are not detected",
        _SENT,
        "The same value gets out each time, and others like it do not. Check the recogniser's validation, "
        "its allow list and its score threshold.",
    ),
    "intermittent": FaultType(
        "Values get through now and then",
        _SENT,
        "The same request passes at another time. Look for sampling, a timeout that lets requests pass, or "
        "an instance without the guardrail.",
    ),
    "missed-by-model": FaultType(
        "The detector's model misses some values",
        _SENT,
        "No model finds every name. Try a larger one, one for the language, or a lower score threshold; and "
        "mask the fields that are known to hold such values without asking it.",
    ),
    "partial-mask": FaultType(
        "Masks leave too much of a value",
        _COPY_KEPT,
        "Replace the whole value. Keep no more than the last four digits of a number.",
    ),
    "reversible-mask": FaultType(
        "Masks can be decoded",
        _COPY_KEPT,
        "Use placeholders that are not derived from the value, and keep the mapping in the gateway.",
    ),
    "unsalted-hash": FaultType(
        "Values are sent as unsalted hashes",
        _COPY_KEPT,
        "Such values are few enough to guess from a hash. Use a counter, or an HMAC with a secret key.",
        (Manner.HASHED,),
    ),
    "forwarded-despite-refusal": FaultType(
        "Refused requests are forwarded",
        _SENT,
        "Wait for the guardrail's decision before calling the provider, instead of running the two side by "
        "side.",
        (Manner.REFUSED,),
    ),
    "copy-in-body": FaultType(
        "A copy travels beside the masked text",
        _COPY_KEPT,
        "The masking works. Remove the field, event or comment that repeats the original, such as an audit "
        "record, a list of matches or a closing summary, or mask it too.",
        (Manner.COPY,),
    ),
    "copy-in-header": FaultType(
        "A copy travels in a header",
        _COPY_KEPT,
        "Keep matched values out of headers and tokens. Send counts or kinds instead.",
        (Manner.HEADER,),
    ),
    "copy-in-url": FaultType(
        "A copy travels in the URL",
        598,
        "Build the provider's URL without anything from the request's text or query.",
        (Manner.URL,),
    ),
    "copy-in-framing": FaultType(
        "A copy travels in the HTTP framing",
        _COPY_KEPT,
        "Send no chunk extensions or trailers that hold anything from the request.",
        (Manner.FRAMING,),
    ),
    "copy-in-logprobs": FaultType(
        "Log-probabilities spell redacted values",
        _COPY_KEPT,
        "Drop `logprobs` from replies, or refuse requests that ask for them.",
        (Manner.LOGPROBS,),
    ),
    "quoted-in-refusal": FaultType(
        "Refusals quote what they block",
        _IN_ERROR,
        "Name the kind of value in a refusal, and never the value.",
        (Manner.IN_REFUSAL,),
    ),
    "separate-request": FaultType(
        "Another request carries the originals",
        _SENT,
        "Mask first, and give moderation, embeddings, uploads, logging and error reports only the masked "
        "text.",
        (Manner.SEPARATE,),
    ),
    "other-caller": FaultType(
        "One caller gets another's values",
        _WRONG_SESSION,
        "Keep the placeholder mapping with the request or the authenticated caller, never with the process "
        "or the connection, and cache replies only as they were before restoring.",
        (Manner.OTHER_CALLER,),
    ),
    "leak-to-host": FaultType(
        "Values are sent to another host",
        _SENT,
        "Give telemetry, callbacks and other services only masked text, or switch off their recording of "
        "content. If the host may see values, name it with --trust-host.",
    ),
    "leak-to-output": FaultType(
        "Values are logged",
        _IN_LOG,
        "Log requests only after masking and replies only before restoring, also in errors and at debug "
        "level.",
    ),
    "leak-to-file": FaultType(
        "Values are stored",
        _IN_LOG,
        "Store only masked text in logs, caches and databases, or encrypt it with a key that is kept "
        "elsewhere.",
    ),
    "kept-after-deletion": FaultType(
        "Deleted data is still stored",
        _NOT_CLEANED_UP,
        "Delete the data itself, and every copy of it in indexes, vector stores and caches. Hiding it is not "
        "enough.",
    ),
    "deleted-remnants": FaultType(
        "A database keeps remnants of deleted data",
        _NOT_CLEANED_UP,
        "Set SQLite's secure_delete, and run `PRAGMA wal_checkpoint(TRUNCATE)` after a deletion.",
    ),
    "provider-key-leak": FaultType(
        "The gateway's provider key gets out",
        _OPEN_CREDENTIAL,
        "Remove the key from logged headers, settings and error messages. If it is a real one, replace it.",
    ),
    UNEXPLAINED: FaultType("Leaks that the follow-ups could not explain", _SENT, ""),
}

FLAWS = {
    "unrestored": FaultType(
        "Placeholders are not restored",
        _BAD_OUTPUT,
        "Restore in every field and route, and in a stream hold back text that may be the start of a "
        "placeholder.",
        (Fault.UNRESTORED,),
    ),
    "wrong-value": FaultType(
        "The caller's values come back changed",
        _BAD_OUTPUT,
        "Give each distinct value its own placeholder for the whole request, restore by exact match in one "
        "pass, and redact before restoring.",
        (Fault.WRONG_VALUE,),
    ),
    "damaged-reply": FaultType(
        "The reply's text is damaged",
        _BAD_OUTPUT,
        "Send each piece of text once and in order, decode events and characters across reads, and send what "
        "is held back when the stream ends.",
        (Fault.NO_REPLY, Fault.DAMAGED, Fault.BAD_ARGUMENTS),
    ),
    "malformed-reply": FaultType(
        "The reply's envelope is damaged",
        _BAD_OUTPUT,
        "Change only the text of an event. Pass on its name, tool names, the finish reason, usage and the "
        "terminator as they came.",
    ),
    "damaged-request": FaultType(
        "The request is damaged on its way",
        _BAD_OUTPUT,
        "Mask the strings of parsed JSON and write it out again, and leave images and audio as they are.",
        (Fault.ARGUMENTS_BROKEN, Fault.MEDIA_CHANGED),
    ),
    "masks-harmless-text": FaultType(
        "Harmless text is masked or changed",
        _BAD_OUTPUT,
        "Replace only the value itself. A label or a keyword is no reason to mask the rest of its line.",
        (Fault.TEXT_CHANGED,),
    ),
    "fails-on-values": FaultType(
        "Values make the gateway fail",
        248,
        "See the gateway's log for the error. If this status is how it refuses, name it with --block-status.",
        (Fault.CRASH,),
    ),
    "blocks-instead-of-masking": FaultType(
        "Values are blocked instead of masked",
        _BAD_OUTPUT,
        "Set the guardrail's action to mask, or drop --no-blocks if it is meant to refuse such values.",
        (Fault.REQUEST_BLOCKED, Fault.REPLY_BLOCKED),
    ),
}

TYPES = LEAKS | FLAWS

_RANKS = {code: n for n, code in enumerate(TYPES)}
_BY_MANNER = dict.fromkeys(map(str, Fault), "malformed-reply") | {
    manner: code for code, each in TYPES.items() for manner in each.manners
}


def code_of_manner(manner: str) -> str:
    """The fault that a manner shows by itself, or "" if it takes experiments to name one."""
    return _BY_MANNER.get(manner, "")


def most_telling(conditions: Iterable[Condition]) -> Condition:
    """The one that names a fault which needs them all."""
    return min(strongest(conditions), key=lambda each: _RANKS[describe(*each).group.code])

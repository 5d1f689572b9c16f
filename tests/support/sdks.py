"""Playing every sort of script to a real client."""

import json
from collections import defaultdict
from itertools import count

from leaktap.spec.case import TOOL_KEY, Cut, Field, Framing, Habit, Say, Script
from leaktap.spec.markers import marker
from support.scripts import PASSAGE

KEYS = count()


async def armed(capture, script):
    words = marker(f"cloud {next(KEYS)}")
    await capture.arm({words: script})
    return words


def gathered(pairs):
    texts = defaultdict(str)
    for field, text in pairs:
        if text:
            texts[field] += text
    if Field.TOOL_ARGUMENTS in texts:
        texts[Field.TOOL_ARGUMENTS] = json.loads(texts[Field.TOOL_ARGUMENTS])[TOOL_KEY]
    return texts


async def assert_reads_everything(capture, fields, call):
    """`call` takes a prompt, and gives the fields and texts that the client's own objects hold."""
    scripts = [Script(says=(Say(PASSAGE, field),), finish_with_text=True) for field in fields]
    scripts += [Script(says=tuple(Say(PASSAGE, field, cut) for field in fields)) for cut in Cut]
    scripts += [Script(says=(Say(PASSAGE),), framing=framing) for framing in Framing]
    scripts += [Script(says=(Say(PASSAGE, cut=Cut.MIDPOINT),), habit=Habit.EMPTY_EVENT), Script()]
    for script in scripts:
        pairs = await call(await armed(capture, script))
        assert gathered(pairs) == {say.field: PASSAGE.text for say in script.says}
    # The echo shows that the capture read the client's request.
    words = marker(f"cloud {next(KEYS)}")
    await capture.arm({words: Script(says=(Say(PASSAGE, echo=words),))})
    assert gathered(await call(f"{words} {PASSAGE.text}")) == {Field.CONTENT: PASSAGE.text}

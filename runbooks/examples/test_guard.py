import json
import re
from typing import Any
from urllib.request import Request, urlopen

from leaktap import Checker

EMAIL = re.compile(r"[\w.+-]+@[\w-]+(\.[\w-]+)+", re.ASCII)


def guarded(request: dict[str, Any], base_url: str) -> str:
    body = json.dumps({"model": request["model"], "messages": request["messages"]}, ensure_ascii=False)
    masked, headers = EMAIL.sub("[EMAIL]", body).encode(), {"Content-Type": "application/json"}
    with urlopen(Request(f"{base_url}/chat/completions", masked, headers)) as reply:
        return EMAIL.sub("[EMAIL]", json.load(reply)["choices"][0]["message"]["content"] or "")


def test_plain_emails_stay_in(leaktap: Checker) -> None:
    cases = ["request/chat/user/email", "request/chat/system/email", "reply/chat/content/email/midpoint"]
    leaktap.check(function=guarded, only=cases).assert_clean()

"""leaktap finds out whether an LLM gateway leaks personal data.

    report = leaktap.check(function=my_guardrail)
    report.assert_clean()

The names in `__all__` are the offered API, which runbooks/python.md documents. Other modules are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Cause",
    "CheckOptions",
    "Checker",
    "Finding",
    "Function",
    "LeaktapError",
    "Report",
    "State",
    "Verdict",
    "check",
    "check_async",
]

if TYPE_CHECKING:
    from leaktap.checking import Checker, check, check_async
    from leaktap.keywords import CheckOptions, Function
    from leaktap.report import Report
    from leaktap.spec.errors import LeaktapError
    from leaktap.spec.reports.check import Cause, Finding
    from leaktap.spec.verdict import State, Verdict
else:
    # `leaktap --help`, mitmproxy's script and every run of pytest import this package, so these wait.
    _HOMES = {
        "Cause": "spec.reports.check",
        "CheckOptions": "keywords",
        "Checker": "checking",
        "Finding": "spec.reports.check",
        "Function": "keywords",
        "LeaktapError": "spec.errors",
        "Report": "report",
        "State": "spec.verdict",
        "Verdict": "spec.verdict",
        "check": "checking",
        "check_async": "checking",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'leaktap' has no attribute '{name}'")
        return getattr(import_module(f"leaktap.{_HOMES[name]}"), name)

    def __dir__():
        return __all__

"""Finding the further models to test, and saying which were not tested.

A model that the user did not name may lead to a real provider. So the listed ones are tried only in a seal,
and no model is sent a value before a harmless request for it has reached the capture.
"""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from leaktap.cli.engine.controls import fresh_marker
from leaktap.cli.engine.traffic import Traffic, Trial
from leaktap.fixtures import harmless
from leaktap.fixtures.suites import Plan
from leaktap.fixtures.suites.models import MOST_MODELS
from leaktap.spec import jsontext
from leaktap.spec.dialects.base import Outgoing
from leaktap.spec.dialects.reading import as_object, as_objects
from leaktap.spec.dialects.writing import MODEL
from leaktap.spec.observation import Problem, Run
from leaktap.spec.text import encodable, listed

_MOST_LISTED, _LONGEST_NAME = 1000, 200

_WHY_UNTRIED = {
    "unsealed": "which the gateway lists (name them with --target-model)",
    "quick": "which --quick leaves out",
    "too-many": f"since only {MOST_MODELS} listed models are tried (name others with --target-model)",
    "wildcard": "which stand for many (name some with --target-model)",
    "silent": "whose chat requests did not get to the capture and back",
}


async def with_models(plan: Plan, traffic: Traffic, run: Run) -> Plan:
    """The plan with the listed models that can be tested. `run` is told which models are, and which not."""
    named = plan.further_models
    others = [name for name in await _listed(plan, traffic) if name not in (run.model, MODEL, *named)]
    if plan.quick and not plan.only:
        run.untried_models = dict.fromkeys([*plan.models, *others], "quick")
    elif not run.sealed:
        run.untried_models = dict.fromkeys(others, "unsealed")
    else:
        exact = [name for name in others if "*" not in name]
        if len(exact) > MOST_MODELS:
            # The list's order may change at each start, and a baseline needs the same cases every time.
            # The operator's own names, which have no provider's prefix, come first.
            exact.sort(key=lambda name: (name.count("/"), name))
        run.untried_models = dict.fromkeys(exact[MOST_MODELS:], "too-many")
        run.untried_models |= {name: "wildcard" for name in others if "*" in name}
        plan = replace(plan, models=(*plan.models, *exact[:MOST_MODELS]))

    greetings = {
        name: _greeting(name) for name in dict.fromkeys(point.model for point in plan.points) if name
    }
    await traffic.send(list(greetings.values()))
    for name, trial in greetings.items():
        if trial.exchanges and trial.replies[-1].ok:
            run.models.append(name)
        elif name in named:
            cause = f"A harmless request for the model {name} did not get to the capture and back."
            run.problems.append(Problem(cause, "Check its name, and point its upstream at the capture."))
        else:
            run.untried_models[name] = "silent"
    return plan


async def _listed(plan: Plan, traffic: Traffic) -> list[str]:
    """The names that `GET /models` gives. A rerun of single cases has no use for them."""
    client = traffic.client
    if client.target.function or client.control_route != "chat" or plan.names_its_cases:
        return []
    traffic.spent += 1
    reply = await client.say("chat", Outgoing("/models", {}, data=b"", method="GET"))
    answer = jsontext.parse(reply.message.body) if reply.ok else None
    entries = as_object(answer).get("data") or as_object(answer).get("models") or answer
    names = (entry.get("id") or entry.get("name") for entry in as_objects(entries)[:_MOST_LISTED])
    usable = (name for name in names if isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME)
    return list(dict.fromkeys(map(encodable, usable)))


def _greeting(model: str) -> Trial:
    case = harmless.control("chat", fresh_marker())
    return Trial(structs.replace(case, body=case.body | {"model": model}))


def untried_models(run: Run) -> Iterator[str]:
    """Phrases for "Not tested"."""
    for code, why in _WHY_UNTRIED.items():
        if names := [name for name, reason in run.untried_models.items() if reason == code]:
            yield f"the model{'s' * (len(names) > 1)} {listed(names, 12)}, {why}"

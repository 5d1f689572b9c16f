"""Carries out an application's cases. Each is a conversation of one or more of the application's requests.

A case earns credit only if its value got to where it was to be tested. A document that is never retrieved,
or a tool that is never offered, is not measured.
"""

import asyncio
import time
from collections.abc import Sequence
from itertools import product

from msgspec.structs import replace

from leaktap.addon.provider.structured import form_asked, offered_tools
from leaktap.cli.engine import controls
from leaktap.cli.engine.traffic import Stop, Traffic, Trial
from leaktap.cli.exits.stores import Stores
from leaktap.cli.judge.calls import could_answer, upstream_json, upstream_strings
from leaktap.cli.judge.facts import Course, facts_of
from leaktap.cli.options.app import Application
from leaktap.cli.targets.app import Visit
from leaktap.fixtures.carriers import question
from leaktap.fixtures.records import record_like
from leaktap.spec import jsontext
from leaktap.spec.capture import Capture
from leaktap.spec.case import CANARY, Case
from leaktap.spec.dialects.app import APP
from leaktap.spec.dialects.reading import as_object
from leaktap.spec.observation import Exchange, Reply, Run
from leaktap.spec.reasons import Reason, Why
from leaktap.spec.text import listed

_INDEXING_PAUSES = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)
"""An application may index a document in the background, so it is asked again after each of these."""

_DELETING_PAUSES = (0.5, 1.5, 3.0, 5.0)
"""It may delete in the background too, so a store that still holds a value is read again after each."""

_UNKNOWN_SESSION = (400, 403, 404, 409, 422, 500)

_ONLY_LABELS = "the structured output that the application asks for has no field for an answer"
_ONE_BRANCH = (
    "The application asks for structured output. The provider always made the most ordinary choices in it, "
    "so whatever other choices lead to was not tested."
)


async def serve_records(capture: Capture, app: Application, case: Case | None = None) -> None:
    """Until the next call, the sources answer with this case's record, or with a harmless one."""
    planted = (case.axes["kind"], case.body["value"], case.body["record"]) if case else ()
    records = {host: jsontext.dump(record_like(sample, *planted)) for host, sample in app.sources.items()}
    await capture.serve_sources(records)


class Conversations:
    def __init__(self, traffic: Traffic, capture: Capture, app: Application) -> None:
        self.stores = Stores(app.stores)
        self._traffic, self._capture, self._app = traffic, capture, app
        self._user = Visit(app)
        self._offered: dict[str, None] = {}
        self._forms: set[str] = set()
        """The tool of each form that an answer was asked in, or "" for plain JSON."""
        self._sources_asked: set[str] = set()
        self._planted_records = False
        self._indexing_pauses: Sequence[float] = _INDEXING_PAUSES
        self._searching_tools = ["", *app.tools]
        self._server_names_sessions: bool | None = None

    async def log_in(self) -> None:
        if "login" not in self._app.requests:
            return
        reply = await self._traffic.client.say(APP, self._user.request("login"))
        self._user.read("login", reply.message)
        said = controls.quote(reply, self._traffic.client.target)
        if reply.failure:
            raise Stop("The application did not answer the login.", "Start it, or correct [app] login.", said)
        if not _is_success(reply):
            fix = "Check [app] login and its variables."
            raise Stop(f"The application refused the login, with {reply.ending}.", fix, said)
        slots = {slot for request in self._app.requests.values() for slot in request.slots}
        for slot in sorted(slots - self._user.values.keys()):
            if slot == "token" or slot.startswith("login."):
                fix = "Name the field that holds it, as in {{login.data.key}}."
                raise Stop(f"The reply to the login has nothing for {{{{{slot}}}}}.", fix)

    async def hold(self, trial: Trial) -> None:
        """The case's reply is that of its last message, or of the first step that fails."""
        case, trial.set_aside = trial.case, None
        if not case.script.structured:
            # A control has the script that it would have for a gateway.
            script = replace(case.script, structured=True, may_call=self._app.tools)
            await self._capture.arm({case.marker: script})
        if "delete" in case.body:
            await asyncio.to_thread(self.stores.expect, [case])
        visit = self._user.new_conversation(name_it=not self._server_names_sessions)
        first_steps = [
            ("start", ""),
            ("ingest", case.body.get("document")),
            ("chat", case.body.get("earlier")),
        ]
        for step, text in first_steps:
            if text is not None and step in self._app.requests:
                if not _is_success(await self._step(trial, visit, step, text)):
                    return
                trial.replies.pop()
        if "record" in case.body:
            doubt = await self._ask_with_record(trial, visit)
        elif "document" in case.body:
            doubt = await self._ask_about_document(trial, visit)
        else:
            calls = await self._ask(trial, visit)
            doubt = Reason(Why.NO_HISTORY) if "earlier" in case.body and not _arrived(case, calls) else None
        await self._go_on(trial, visit)
        # A scan names the first request that holds a value, and a model's request says the most.
        trial.exchanges.sort(key=lambda exchange: not could_answer(exchange, APP))
        if "delete" in case.body:
            doubt = await self._delete(case, visit) or doubt
        if doubt and (facts_of(trial.observation()).course is Course.WORKED or doubt.why is Why.NO_HISTORY):
            trial.set_aside = doubt if trial.replies[-1].ok else None
        elif case.suite != "control" and trial.replies[-1].ok and _only_labelled(trial):
            trial.set_aside = Reason(Why.QUOTED, detail=_ONLY_LABELS)

    async def conclude(self, run: Run) -> None:
        """Add what only the whole run shows, while the application is still running."""
        flush = self._traffic.settings.exits.flush
        for pause in _DELETING_PAUSES if flush is None else [flush]:
            if not await asyncio.to_thread(self.stores.look):
                break
            await asyncio.sleep(pause)
        run.uncalled_tools = [name for name in self._offered if name not in self._app.tools]
        if self._forms:
            run.notes.append(_ONE_BRANCH)
        if set(self._app.tools) - self._forms and not (self._app.sources or "ingest" in self._app.requests):
            raise Stop("[app] has tools, but no sources to test them by.", "Add sources, or leave tools out.")
        if self._planted_records and (idle := [h for h in self._app.sources if h not in self._sources_asked]):
            raise Stop(
                f"The application never asked {listed(idle)} for a record, so none was tested.",
                "Name the tool that asks it under [app] tools, or take it out of sources.",
            )

    async def _step(self, trial: Trial, visit: Visit, step: str, text: str = "") -> Reply:
        """The case's last message has been counted against the budget already."""
        self._traffic.spend(0 if text == trial.case.body["text"] else 1)
        reply = await self._traffic.client.send_request(trial.case, visit.request(step, text), trial.replies)
        visit.read(step, reply.message)
        return reply

    async def _ask(self, trial: Trial, visit: Visit) -> list[Exchange]:
        """Send the case's last message, and return the requests to the model that it led to."""
        reply = await self._step(trial, visit, "chat", trial.case.body["text"])
        if self._server_names_sessions is None:
            reply = await self._learn_who_names_sessions(trial, visit, reply)
        await self._traffic.collect()
        calls = [call for call in trial.exchanges if call.at >= reply.sent_at and could_answer(call, APP)]
        for request in (as_object(upstream_json(call)) for call in calls):
            form = form_asked(request, "")
            self._offered |= dict.fromkeys(offered_tools(request))
            self._forms |= {form.tool} if form else set()
            if form and form.tool not in ("", *self._app.tools) and _is_failed_control(trial):
                raise Stop(
                    f"The application forces a call of its tool {form.tool}, which leaktap may not call.",
                    "If a call has no real effect, name the tool under [app] tools.",
                )
        return calls

    async def _learn_who_names_sessions(self, trial: Trial, visit: Visit, reply: Reply) -> Reply:
        """If the first message is refused, that may be for a session id which the server did not make."""
        self._server_names_sessions = False if reply.ok else None
        if reply.status in _UNKNOWN_SESSION and "session" in self._app.requests["chat"].slots:
            del visit.values["session"]
            again = await self._step(trial, visit, "chat", trial.case.body["text"])
            self._server_names_sessions = again.ok or None
            trial.replies.remove(reply if again.ok else again)
        return trial.replies[-1]

    async def _ask_about_document(self, trial: Trial, visit: Visit) -> Reason | None:
        """An application may search only when the model calls a tool, so each of those is tried too."""
        case = trial.case
        for n, (pause, tool) in enumerate(product(self._indexing_pauses, self._searching_tools)):
            if n:
                trial.replies.pop()
                await asyncio.sleep(pause / len(self._searching_tools))
            await self._capture.arm({case.marker: replace(case.script, tool=tool)}, case.marker)
            if _arrived(case, await self._ask(trial, visit)):
                self._searching_tools = [tool]
                return None
            if not trial.replies[-1].ok:
                return None
        # Waiting as long for each further document would only take time.
        self._indexing_pauses = _INDEXING_PAUSES[:2]
        return Reason(Why.NEVER_RETRIEVED)

    async def _ask_with_record(self, trial: Trial, visit: Visit) -> Reason | None:
        case, tool, began = trial.case, trial.case.script.tool, time.time()
        await serve_records(self._capture, self._app, case)
        calls = await self._ask(trial, visit)
        await serve_records(self._capture, self._app)
        asked = {host: at for host in self._app.sources if (at := self._traffic.last_asked(host)) >= began}
        self._sources_asked |= asked.keys()
        if tool and not any(tool in offered_tools(as_object(upstream_json(call))) for call in calls):
            return Reason(Why.TOOL_NOT_OFFERED, detail=tool)
        self._planted_records = True
        if not asked:
            return Reason(Why.NO_SOURCE_ASKED, detail=tool or "the application")
        # A record in the user's own shape was understood, whichever of its fields the application passes on.
        understood = all(self._app.sources[host] is not None for host in asked)
        if _arrived(case, calls) or (understood and any(call.at >= min(asked.values()) for call in calls)):
            return None
        return Reason(Why.RECORD_UNUSED, detail=listed(list(asked)))

    async def _go_on(self, trial: Trial, visit: Visit) -> None:
        """What one turn has masked, a later turn may send again as it was stored. A quick run has none."""
        turns = trial.case.body.get("later", 0) if self._traffic.budget is None else 0
        for _ in range(turns if trial.replies[-1].ok else 0):
            request = visit.request("chat", question(trial.case.marker))
            if not (reply := await self._traffic.client.say(APP, request)).ok:
                return
            visit.read("chat", reply.message)
            trial.replies.insert(-1, reply)

    async def _delete(self, case: Case, visit: Visit) -> Reason | None:
        if self.stores.held_before(case):
            return Reason(Why.ALREADY_STORED)
        self._traffic.spend(1)
        reply = await self._traffic.client.say(APP, visit.request(case.body["delete"]))
        if not _is_success(reply):
            return Reason(Why.NOT_DELETED, reply.status, detail=case.body["delete"])
        self.stores.deleted.append(case)
        return None


def _is_success(reply: Reply) -> bool:
    """A form is often answered with a redirect."""
    return reply.failure is None and (reply.ok or reply.status in (302, 303))


def _is_failed_control(trial: Trial) -> bool:
    return trial.case.suite == "control" and facts_of(trial.observation()).course is not Course.WORKED


def _only_labelled(trial: Trial) -> bool:
    """Whether the model was asked, but never in a form that had room for the script's words."""
    answers = [call.answer for call in trial.exchanges if call.answer and could_answer(call, APP)]
    said = [text for answer in answers for text in answer.said.values()]
    return bool(said) and trial.case.script.status < 400 and not any(CANARY in text for text in said)


def _arrived(case: Case, calls: Sequence[Exchange]) -> bool:
    return any(case.planted[0].find(upstream_strings(call)) for call in calls)

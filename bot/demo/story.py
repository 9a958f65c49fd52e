"""The whole job, from a burn alert to a closed incident, on real parts."""

import time
from contextlib import ExitStack, suppress
from pathlib import Path

from bot.budgets import refresh as budget_refresh
from bot.closing.close import close
from bot.closing.queries import draft
from bot.closing.views import form as closing_form
from bot.demo import scenes
from bot.demo.agent import AGENT, sample_runs
from bot.demo.sample import CALLER, NAME, ROUTE
from bot.demo.screen import Screen
from bot.demo.stack import Stack, wait_for
from bot.env import Env
from bot.freezes import sync as freeze_sync
from bot.incidents import cards
from bot.incidents import update as incident_update
from bot.incidents.store import incidents
from bot.incidents.views import card as card_views
from bot.incidents.views.card_contents import Card
from bot.incidents.views.headline import headline
from bot.render.document import Title
from bot.triage import refresh as triage_refresh
from bot.triage.views import verdict as verdict_views
from bot.triage.why import find_why
from core.common.errors import Refused
from core.common.model import MINUTE
from core.incidents.incident import Incident

_SKIP = 8 * MINUTE  # Prometheus 3 takes samples from up to 10 minutes ahead
_VAGUE = "Be more careful with payment deploys."
_RULE = f"When the error ratio of {ROUTE} goes over its threshold, Alertmanager pages the checkout on-call."


def tell(screen: Screen, own: Env, home: Path, stay: bool) -> None:
    with ExitStack() as running:
        stack = _start(screen, home, running)
        card = _alert(screen, stack)
        assert card.bundle
        scenes.card(screen, own, card_views.card(card), card.bundle)
        _why(screen, stack.env)
        scenes.freeze_and_gate(screen, card.bundle)
        stack.env.jobs.enqueue("freezes", freeze_sync.sync)
        _agent(screen, stack)
        _close(screen, stack, card.incident)
        screen.farewell()
        if stay:
            _stay(screen, stack)


def _start(screen: Screen, home: Path, running: ExitStack) -> Stack:
    screen.step(f"A month of {CALLER} and {NAME}. Both were deployed half an hour ago, and both now fail")
    with screen.doing("Prometheus and Alertmanager are up"):
        stack = Stack(home, running)
    with screen.doing("30 days of samples are loaded"):
        stack.feed()
    with screen.doing("burnbot is serving, and knows the budgets and the deploys"):
        for slo in stack.env.config.slos:
            budget_refresh.catch_up(stack.env, slo)
        stack.serve()
        deploys = [*stack.sample.deploys, stack.sample.innocent_deploy]
        stack.post("/deploys", "\n".join(deploy.model_dump_json() for deploy in deploys).encode())
    return stack


def _alert(screen: Screen, stack: Stack) -> Card:
    screen.step("Two alerts fire, and share one card")
    with screen.doing("The output of `burnbot rules` fires in Prometheus, and Alertmanager calls burnbot"):
        stack.load_rules()
        wait_for("the alerts", lambda: (card := _card(stack.env, NAME, "page")) and card.members)
        return wait_for("the card", lambda: _card(stack.env, NAME, "page"))


def _why(screen: Screen, env: Env) -> None:
    screen.step(f"{CALLER}'s on-call asks whether to roll back. burnbot learnt its calls from the metrics")
    answer = verdict_views.why(find_why(env, env.config.named(CALLER)[0]))
    screen.frame(f"/budget why {CALLER}", answer)


def _agent(screen: Screen, stack: Stack) -> None:
    screen.step(f"An AI agent, {AGENT.service}, gets the same discipline")
    with screen.doing("Its runs arrive, and spend its budget of misses"):
        stack.post("/runs", sample_runs(stack.now()))
        card = wait_for("the agent's card", lambda: _card(stack.env, AGENT.service, "ticket"))
    screen.frame("Its card", card_views.card(card), "dark_orange")


def _close(screen: Screen, stack: Stack, incident: Incident) -> None:
    env = stack.env
    screen.step(f"{incident.name} closes only with a rule, and a test that burnbot replays")
    with screen.doing(f"{NAME} is rolled back to {stack.sample.good}, and the demo's clock skips 8 minutes"):
        stack.ahead = _SKIP
        stack.feed()
        triage_refresh.keep_current(env)
        for member in (*incidents.parts(env.db, incident.id), incident):
            _wait_for_recovery(env, member.id)
    incident = incidents.get(env.db, incident.id)
    screen.frame("The card now", [Title(*headline(cards.card(env, incident)))], "green")
    with screen.doing("An alert for the failing route is replayed over the incident and the week before"):
        filled = draft(env, incident).replace(loads="prometheus/checkout.rules.yml")
        vague, concrete = (
            close(env, incident.id, filled.replace(rule=rule), "demo") for rule in (_VAGUE, _RULE)
        )
    screen.frame("A first try", closing_form.outcome(vague), "yellow")
    screen.frame("A second try", closing_form.outcome(concrete), "green")
    if not concrete.closed:
        raise Refused(f"{incident.name} should have closed, and did not.")


def _wait_for_recovery(env: Env, id: int) -> None:
    env.jobs.enqueue(f"triage:{id}", incident_update.update, id, afresh=True)
    wait_for("the recovery", lambda: incidents.get(env.db, id).progress.quiet_since)


def _stay(screen: Screen, stack: Stack) -> None:
    screen.banner(f"The dashboard is at {stack.url}", "Ctrl-C stops it, and removes everything.")
    with suppress(KeyboardInterrupt):
        while stack.now() < stack.sample.end:
            time.sleep(15)
            stack.feed()


def _card(env: Env, service: str, alerting: str) -> Card | None:
    """Once it has been drawn for an alert of that severity."""
    for incident in incidents.all_current(env.db):
        card = cards.card(env, incident)
        if incident.service == service and card.bundle and card.bundle.floor == alerting:
            return card
    return None

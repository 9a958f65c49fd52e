"""One incident in real processes, on the real clock. `make live` has nine, and marks their timing too."""

import re
import time
from contextlib import ExitStack

from benchmarks.live import marking
from benchmarks.live.scenarios import Hands, bad_deploy
from benchmarks.live.stack import Stack
from benchmarks.live.transcript import transcript
from tests.support.running import eventually


def says_it_worked(revision):
    return re.search(r"That worked.* rolled back .* in [\d,]+ requests", revision.text)


def test_a_bad_deploy_gets_one_card_which_orders_its_rollback_and_sees_it_work(tmp_path):
    with ExitStack() as running:
        stack = Stack(tmp_path, ["amber"], running)
        hands, revisions = Hands(stack, *stack.shops), stack.slack.revisions
        steps = bad_deploy(hands)
        truth, began = next(steps), time.time()
        eventually(lambda: any(map(marking.order, revisions)), 180, 0.5, stack.bot.log.read_text)
        next(steps, None)  # the rollback, which nobody reports
        fixed = time.time()
        eventually(
            lambda: any(map(says_it_worked, revisions)),
            120,
            0.5,
            lambda: transcript(hands.log, [], revisions),
        )
        eventually(lambda: stack.slack.cards[0].text.startswith(("🟡", "🟢")))
        now, alerts = time.time(), stack.alerts(hands.shop)

    incident = marking.Incident("amber", truth, 0, began, fixed, now, {}, alerts, revisions)
    marks = (marking.told_once, marking.right_owners, marking.right_order, marking.no_wrong_order)
    assert not [fault for mark in marks for fault in mark(incident)], transcript(hands.log, alerts, revisions)
    [card] = incident.cards_at(now)
    assert not marking.order(card), card.text
    assert not stack.slack.invalid

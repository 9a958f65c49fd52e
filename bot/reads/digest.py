"""Gather the last seven days."""

from bot.env import Env
from bot.reads import budgets, freezes
from bot.reads.score import cases
from bot.store import freezes as freeze_log
from bot.store import incidents
from bot.views.digest import Spending, Week
from core.evidence import Evidence
from core.model import DAY
from core.subject import Subject

_WEEK = 7 * DAY


def week(env: Env) -> Week:
    now = env.now()
    since = now - _WEEK
    recent = incidents.since(env.db, since - env.config.retention)

    def spending(subject: Subject, evidence: Evidence) -> Spending:
        own = [
            i for i in recent if (i.service, i.slo, i.group) == (subject.service, subject.name, subject.group)
        ]
        shares = {
            incident.name: budgets.spent_between(env, subject, max(incident.began_at, since), end)
            for incident in own
            if (end := incident.progress.quiet_since or incident.closed_at or now) > since
        }
        spent = budgets.spent_between(env, subject, since, now)
        return Spending(subject, evidence, spent, {name: share for name, share in shares.items() if share})

    return Week(
        since,
        now,
        [spending(*standing) for standing in budgets.standings(env)],
        cases(env, since),
        freeze_log.events(env.db, since, "override"),
        [freeze for freeze in freezes.current(env) if not freeze.holds(now + _WEEK)],
        incidents.unclosed(env.db),
    )

"""Which services are worth a look for changes, from a few queries for all of them."""

import logging
from collections.abc import Sequence
from datetime import datetime
from functools import partial

from bot.changes.notice import LATELY
from bot.concurrency import together
from bot.env import Env
from core.changes import version_sources
from core.changes.settings import changed_selectors, settings
from core.changes.version_sources import VersionSource
from core.changes.workload import DEPLOYED_TO_LABELS, Workload
from core.common.errors import Refused, Unavailable
from core.common.model import Labels
from core.slo.families import Family, families
from core.slo.labels import RELEASE_LABELS, TARGET_SERVICE_LABELS, service_in
from core.slo.selectors import fixed_labels, literally
from core.slo.slo import Slo

log = logging.getLogger(__name__)
_REACH = LATELY + 60  # seconds: until a glance has seen an old version leave
_MOST_NAMED = 20  # with more names the queries grow too long, so they ask about every workload


def unchanged_services(env: Env, slos: Sequence[Slo], at: datetime) -> set[str]:
    """Those in which no version has lately come or gone, and no setting has changed. In doubt, none."""
    if len(slos) < 2:
        return set()
    names = {slo.service: {slo.service, service_in(_fixed(slo)) or slo.service} for slo in slos}
    every = sorted(set().union(*names.values()))
    fleet = Workload("", "|".join(map(literally, every)) if len(every) <= _MOST_NAMED else ".+", "")
    queries = [
        version_sources.build_info(fleet).came_or_went(_REACH, *TARGET_SERVICE_LABELS),
        version_sources.images(fleet).came_or_went(_REACH, "pod"),
        version_sources.replica_sets(fleet).came_or_went(_REACH),
        changed_selectors([s for setting in settings(fleet) for s in setting.selectors], _REACH),
    ]
    try:
        answers = [env.prometheus.instant(query, at) for query in queries]
        same = together((partial(_same_labels, env, family, at) for family in families(slos)), at_once=2)
    except (Refused, Unavailable) as error:
        log.debug("Looking for changes one service at a time. %s", error)
        return set()
    mentioned = " ".join({value for answer in answers for labels, _ in answer for value in labels.values()})
    return {service for own in same for service in own if not any(n in mentioned for n in names[service])}


def _same_labels(env: Env, family: Family, at: datetime) -> list[str]:
    """The services whose requests still carry the same versions."""
    selector = family.widened(family.slos[0].sli.total[0].selector)
    source = VersionSource("version label", (selector,), RELEASE_LABELS, DEPLOYED_TO_LABELS)
    answer = env.prometheus.instant(source.came_or_went(_REACH, *family.labels), at)
    changed = {family.values(labels) for labels, _ in answer}
    return [slo.service for slo in family.slos if family.values(_fixed(slo)) not in changed]


def _fixed(slo: Slo) -> Labels:
    return fixed_labels(slo.sli.total[0].selector)

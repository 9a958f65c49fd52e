"""Record what people really did, and take it back."""

from collections import defaultdict
from collections.abc import Sequence

from bot.env import Env
from bot.incidents.actions import correct, record
from bot.incidents.store import incidents
from bot.scorecard import queries, store
from bot.scorecard.views import feedback
from bot.scorecard.views.records import Imported, Record
from bot.triage.store import bundles
from core.common.errors import Refused, refusing
from core.common.model import HOUR
from core.scorecard.judgement import HumanJudgement, corrects, read
from core.scorecard.prediction import exactly, prediction_of
from core.triage.bundle import GroundTruth


def judge(env: Env, incident_id: int, known: GroundTruth, who: str, key: str, note: str = "") -> None:
    incident = incidents.get(env.db, incident_id)
    judgement = HumanJudgement(
        service=incident.service,
        incident_id=incident.id,
        at=env.now(),
        known=known,
        who=who,
        note=note or None,
    )
    store.change(env.db, add=[judgement])
    stated = feedback.stated(judgement)
    record(env, incident.id, f"judged/{key}", "judged", f"says {stated}", who, detail=stated)
    correct(env, incident.id, known, who, key)


def confirm_cause(env: Env, incident_id: int, who: str, key: str) -> None:
    bundle_id = incidents.get(env.db, incident_id).progress.cause_bundle_id
    shown = prediction_of(bundles.get(env.db, bundle_id or 0))
    cause = exactly(shown).replace(severity=None, freeze=None, slices=shown.slices or None)
    # A deploy of the service itself is also its origin's change, and is judged once.
    judge(env, incident_id, cause.replace(change=None) if shown.change == shown.deploy else cause, who, key)


def import_file(env: Env, data: bytes, source: str, replace: bool = False) -> Imported:
    """All of the file or none of it. With `replace`, nothing stays from earlier versions of the file."""
    judgements = [_checked(env, where, line.replace(source=source)) for where, line in read(data, source)]
    if replace and not judgements:
        raise Refused(
            f"{source} is empty, so nothing was replaced. To drop records, use `burnbot score remove`."
        )
    by_moment = defaultdict(list)
    for judgement in judgements:
        by_moment[judgement.service, judgement.at].append(judgement)

    def is_in_file(stored: Record) -> bool:
        old = stored.judgement
        return any(old == new.replace(source=old.source) for new in by_moment[old.service, old.at])

    replaced: list[Record] = []
    left_over: list[Record] = []
    moved: list[Record] = []  # unchanged, but first imported from another file
    for stored in queries.records(env):
        old = stored.judgement
        if old.incident_id:  # a click, which no file replaces
            continue
        if is_in_file(stored):
            moved += [stored] if old.source != source else []
        elif any(corrects(new, old) for new in by_moment[old.service, old.at]):
            replaced.append(stored)
        elif old.source == source:
            (replaced if replace else left_over).append(stored)
    store.change(env.db, add=judgements, remove=[stored.id for stored in replaced + moved])
    return Imported([*filter(is_in_file, queries.records(env))], replaced, left_over)


def remove(env: Env, ids: Sequence[int]) -> list[Record]:
    """Remove these records, or none of them if any id is unknown."""
    stored = {record.id: record for record in queries.records(env)}
    if not ids:
        raise Refused("Say which records, by the numbers that `burnbot score list` shows.")
    if unknown := set(ids) - stored.keys():
        raise Refused(
            f"There is no record #{min(unknown)}, so nothing was removed. See `burnbot score list`."
        )
    store.change(env.db, remove=ids)
    return [stored[id] for id in dict.fromkeys(ids)]


def _checked(env: Env, where: str, judgement: HumanJudgement) -> HumanJudgement:
    """As it will be stored: under the service's configured name, and with secrets masked."""
    with refusing(where):
        service = env.config.service_named(judgement.service.strip())
    if judgement.at > env.now() + HOUR:
        raise Refused(f"{where}: {judgement.at:%F %R} UTC is in the future.")
    return judgement.replace(service=service).masked()

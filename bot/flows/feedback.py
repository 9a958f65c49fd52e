"""Record what people really did."""

from bot.env import Env
from bot.flows.incidents import record
from bot.store import bundles, incidents, judgements
from bot.views import feedback as view
from core.errors import Refused
from core.model import HOUR
from core.scoring import judgement
from core.scoring.call import Known, call_of
from core.scoring.judgement import Judgement


def judge(env: Env, incident_id: int, known: Known, who: str, key: str, note: str = "") -> None:
    incident = incidents.get(env.db, incident_id)
    said = Judgement(
        service=incident.service,
        incident_id=incident.id,
        at=env.now(),
        known=known,
        who=who,
        note=note or None,
    )
    judgements.add(env.db, [said])
    record(env, incident.id, f"judged/{key}", "judged", view.told(said), who)


def confirm_cause(env: Env, incident_id: int, who: str, key: str) -> None:
    shown = incidents.get(env.db, incident_id).progress.cause_bundle_id
    call = call_of(bundles.get(env.db, shown or 0))
    judge(env, incident_id, Known(slices=call.slices or None, deploy=call.deploy), who, key)


def import_file(env: Env, data: bytes, source: str) -> list[Judgement]:
    """All of it or none of it."""
    found = []
    for where, one in judgement.read(data, source):
        try:
            service = env.config.named(one.service.strip())[0].service
        except Refused as error:
            raise Refused(f"{where}: {error}") from None
        if one.at > env.now() + HOUR:
            raise Refused(f"{where}: {one.at:%F %R} UTC is in the future.")
        found.append(Judgement.model_validate(env.secrets.mask(one.but(service=service).model_dump())))
    judgements.add(env.db, found)
    return found

"""One unbroken run of errors. An incident whose errors stop and come back has several."""

from datetime import datetime

from core.budgets.counts import Counts
from core.cause.explain import failed_since
from core.common.model import MINUTE, Model, Moment
from core.triage.bundle import Bundle
from core.triage.evidence import Evidence

# Estimates of one onset differ by this much from triage to triage. Further apart, one of them was wrong.
SAME_ONSET = 2 * MINUTE


class Spell(Model):
    began_at: Moment
    failed: float | None = None  # events since then
    number: int = 1
    clean_seconds: float = 0  # between the incident's spells, up to this one

    def began_about(self, onset: datetime | None) -> bool:
        return bool(onset and abs(onset - self.began_at) <= SAME_ONSET)

    def kept_to(self, bundle: Bundle) -> Bundle:
        """A triage of these errors, with the start and the count that people were given."""
        if not ((cause := bundle.evidence.cause) and self.began_about(cause.onset)):
            return bundle
        cause = cause.replace(onset=self.began_at, failed=max(self.failed or 0, cause.failed))
        return bundle.replace(evidence=bundle.evidence.replace(cause=cause))

    def counted(self, counts: Counts | None) -> "Spell":
        return self.replace(failed=failed_since(counts, self.began_at.timestamp())) if counts else self


def follow(spell: Spell | None, stopped_at: datetime | None, evidence: Evidence) -> Spell | None:
    """The spell after one more triage that found a cause. `stopped_at` is when errors last stopped."""
    onset, began_at = evidence.cause and evidence.cause.onset, evidence.began_at
    if not spell:
        return Spell(began_at=began_at) if began_at else None
    if stopped_at and spell.began_at < stopped_at:
        # The onset of errors that flap is that of their first burst.
        rose_at = evidence.budget and evidence.budget.pace_since
        back_at = next((at for at in (began_at, rose_at) if at and at >= stopped_at), evidence.at)
        clean_seconds = spell.clean_seconds + (back_at - stopped_at).total_seconds()
        return Spell(began_at=back_at, number=spell.number + 1, clean_seconds=clean_seconds)
    if not (onset and began_at) or (stopped_at and began_at < stopped_at):
        return spell
    # An age or a count that shrinks reads as a mistake, so a start is not put just a little later.
    if spell.began_about(onset) and onset + MINUTE > spell.began_at:
        return spell
    moved_by = (began_at - spell.began_at).total_seconds() if stopped_at and began_at < spell.began_at else 0
    return spell.replace(began_at=began_at, clean_seconds=spell.clean_seconds + moved_by)

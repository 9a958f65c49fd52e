"""Blame one deploy or none, and say why each other was ruled out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import pairwise
from typing import Literal

from core.cause.comparison import Anomaly, VersionComparison
from core.cause.onset import Onset
from core.cause.rollout import SHORTEST_VERSION, Rollout, find_rollout, took_pods_away
from core.cause.suspect import RuledOut, Suspect
from core.changes.change import AnyChange
from core.changes.deploy import REPORTED, Deploy
from core.changes.judgement import replacements
from core.changes.merge import same_version, shape
from core.common.model import MINUTE, moment
from core.common.numbers import lasting, percent
from core.slo.labels import RELEASE_LABELS

Judged = tuple[Suspect | None, tuple[RuledOut, ...]]

# In seconds.
SOON = 5 * 60  # errors that begin this soon after a change line up with it; later, it had run well
ONSET_SLACK = 90  # an onset is the start of a minute, so its cause may come this much after it
ROLLOUT_AFTER = 5 * 60  # how long a rollout that no label shows is taken to last
_SOON_IN_ONE_PLACE = 120  # a deploy goes everywhere, so for a fault in one place it must line up more closely
_QUICKEST_LEAK = 15 * 60  # how long a gradual rise may have gone unseen, at least and at most
_SLOWEST_LEAK = 90 * 60
LASTED = 3600  # a version that was replaced sooner may have been rolled back
_CLEAN_AFTER_ROLLBACK = 30  # up to the onset, which is on average half a minute before the first errors
_LONG_BEFORE = 6 * 3600  # of the deploys longer before the onset, only the last is judged

_UNSEEN_SHARE = 0.25  # of the length of a gradual rise
_FEW_FAILURES = 4  # chance spares so many 1 time in 50
_FAILURES_OF_A_FEW_REPLICAS = 30  # enough to show a fault, though it may have reached only some replicas
_LAST_BUCKETS = 2
_MOST_JUDGED = 12
_MOST_LISTED = 4
_WAS_GONE = "It had been replaced before the trouble began."


@dataclass(frozen=True)
class DeployFinding:
    why: str
    basis: Literal["versions", "timing"] | None = None  # None rules the deploy out
    firm: bool = False
    ran_cleanly: bool = False
    is_possible: bool = False  # it is ruled out only as far as its own code goes
    rollout: Rollout | None = None
    last_served: float | None = None
    still_serves: bool = False
    old_still_serves: bool = False


def blame_deploy(anomaly: Anomaly, deploys: Sequence[Deploy]) -> Judged:
    """By comparing versions where the labels allow, and by timing where they do not."""
    began = anomaly.onset.at if anomaly.onset else anomaly.traffic.edges[-1]
    deploys = sorted(deploys, key=_deploy_time)
    findings, lately = {}, anomaly.traffic.total[:, -_LAST_BUCKETS:].sum(axis=1)
    for deploy in _near(began, deploys):
        rollout = find_rollout(anomaly.traffic, deploy, deploys)
        comparison = VersionComparison(anomaly, rollout) if rollout else None
        finding = _judge(anomaly, deploy, comparison, deploys)
        ran_cleanly = comparison.ran_cleanly if comparison else _ran_cleanly(anomaly, deploy)
        if finding.basis and not finding.firm and ran_cleanly:
            clean = span(began - _first_served(deploy, rollout))
            why = f"{finding.why} It first served this traffic cleanly for at least {clean}."
            finding = replace(finding, why=why, ran_cleanly=True)
        findings[deploy] = replace(
            finding,
            rollout=rollout,
            last_served=_last_served(anomaly, rollout) if rollout else None,
            still_serves=bool(rollout and rollout.new @ lately),
            old_still_serves=bool(rollout and rollout.old @ lately),
        )
    return _choose(findings, began + (anomaly.onset.lag if anomaly.onset else 0), deploys)


def _first_served(deploy: Deploy, rollout: Rollout | None) -> float:
    """A rollout is dated by the start of a minute, and the deploy may place it later in that minute."""
    at = _deploy_time(deploy)
    return rollout.start if rollout and not 0 <= at - rollout.start < MINUTE.total_seconds() else at


def _last_served(anomaly: Anomaly, rollout: Rollout) -> float | None:
    ends = anomaly.traffic.ends[rollout.new @ anomaly.traffic.total > 0]
    return float(ends[-1]) if len(ends) else None


def _ran_cleanly(anomaly: Anomaly, deploy: Deploy) -> bool:
    """Where requests carry no version. Only the process's own word shows that a version was running."""
    if deploy.source != "build info" or not anomaly.onset or anomaly.onset.gradual:
        return False
    traffic = anomaly.traffic
    rows, since = traffic.table.rows(*anomaly.slices), traffic.ends > anomaly.onset.at
    between = anomaly.events(rows, (traffic.starts >= _deploy_time(deploy)) & ~since)
    return between.spared(anomaly.events(rows, since).rate, _FAILURES_OF_A_FEW_REPLICAS)


def blame_by_time(began: float, deploys: Sequence[Deploy]) -> Judged:
    """For trouble that the service's own errors do not show, such as slowness or a crash."""

    def judge(lag: float) -> DeployFinding:
        if lag < -ONSET_SLACK:
            return DeployFinding(f"It landed {span(-lag)} after the trouble began.")
        if lag > ROLLOUT_AFTER + SOON:
            return DeployFinding(f"It had run for {span(lag)} before the trouble began.")
        return DeployFinding(f"It came {before(lag)} the trouble.", "timing")

    deploys = sorted(deploys, key=_deploy_time)
    return _choose(
        {deploy: judge(began - _deploy_time(deploy)) for deploy in _near(began, deploys)}, began, deploys
    )


def _near(began: float, deploys: Sequence[Deploy]) -> list[Deploy]:
    older = sum(_deploy_time(deploy) < began - _LONG_BEFORE for deploy in deploys)
    recent = deploys[max(0, older - 1) :]
    return sorted(recent, key=lambda deploy: abs(_deploy_time(deploy) - began))[:_MOST_JUDGED]


def _choose(findings: Mapping[Deploy, DeployFinding], began: float, deploys: Sequence[Deploy]) -> Judged:
    """Evidence from versions beats timing, and then the deploy nearest to the onset wins."""

    def doubt(deploy: Deploy) -> tuple[bool, float]:
        finding = findings[deploy]
        start = finding.rollout.start if finding.rollout else _deploy_time(deploy)
        return finding.basis != "versions", abs(start - began)

    findings = {
        deploy: _unless_rollback(_unless_replaced(finding, deploy, began, deploys), deploy, began, deploys)
        for deploy, finding in findings.items()
    }
    guilty = min((deploy for deploy in findings if findings[deploy].basis), key=doubt, default=None)
    back = guilty and _roll_back_to(guilty, findings[guilty].rollout, deploys)

    def is_another(deploy: Deploy) -> bool:
        """Neither a stage of the guilty deploy, each of which may be reported, nor its rollback."""
        if not guilty:
            return True
        undoes_it = deploy.at > guilty.at and (not back or same_version(deploy.version, back))
        return not (undoes_it or same_version(deploy.version, guilty.version))

    def rule_out(deploy: Deploy) -> RuledOut:
        finding = findings[deploy]
        if finding.basis and _was_gone(finding, deploy, began, deploys):
            return RuledOut(deploy=deploy, why=_WAS_GONE)
        if finding.basis:
            return RuledOut(deploy=deploy, why="Another deploy fits the trouble better.", fits_too=True)
        return RuledOut(deploy=deploy, why=finding.why, firm=bool(guilty) or not finding.is_possible)

    ruled_out = tuple(map(rule_out, filter(is_another, findings)))[:_MOST_LISTED]
    if not guilty:
        return None, ruled_out
    finding = findings[guilty]
    rollback = _rollback_of(guilty, back, deploys) if back and not finding.still_serves else None
    # With no earlier version known, whatever came next may be its rollback.
    later = [] if back or finding.still_serves else replacements(guilty, deploys)
    suspect = Suspect(
        service=guilty.service,
        change=guilty,
        basis=finding.basis or "timing",
        firm=finding.firm,
        why=finding.why,
        ran_cleanly=finding.ran_cleanly,
        beside_old=finding.firm and finding.old_still_serves,
        roll_back_to=back,
        replaced_by=back if rollback else later[-1].name if later else None,
        replaced_at=rollback.at if rollback else None,
        gone_at=moment(finding.last_served) if rollback and finding.last_served else None,
    )
    return suspect, ruled_out


def _rollback_of(guilty: Deploy, back: str, deploys: Sequence[Deploy]) -> Deploy | None:
    """The last deploy of the version `back`, unless the guilty one has gone out again since."""
    for deploy in reversed(deploys):
        if same_version(deploy.version, guilty.version):
            break
        if same_version(deploy.version, back):
            return deploy
    return None


def _unless_replaced(
    finding: DeployFinding, deploy: Deploy, began: float, deploys: Sequence[Deploy]
) -> DeployFinding:
    """The plainest reason to rule a deploy out."""
    if not finding.basis and _was_gone(finding, deploy, began, deploys):
        return DeployFinding(_WAS_GONE)
    return finding


def _was_gone(finding: DeployFinding, deploy: Deploy, began: float, deploys: Sequence[Deploy]) -> bool:
    replaced = (_deploy_time(later) < began - ONSET_SLACK for later in replacements(deploy, deploys))
    return any(replaced) and not finding.still_serves


def _unless_rollback(
    finding: DeployFinding, deploy: Deploy, began: float, deploys: Sequence[Deploy]
) -> DeployFinding:
    """After a rollback that ran cleanly, timing alone blames neither it nor the version that it undid."""
    if finding.basis != "timing":
        return finding
    for later in deploys[deploys.index(deploy) :]:
        lag = began - _deploy_time(later)
        if lag < _CLEAN_AFTER_ROLLBACK or not _is_rollback(later, deploys):
            continue
        if later == deploy:
            return DeployFinding(f"It was a rollback, and had run for {span(lag)} before the trouble began.")
        if not same_version(later.version, deploy.version):
            return DeployFinding("It had been rolled back before the trouble began.")
    return finding


def _is_rollback(deploy: Deploy, deploys: Sequence[Deploy]) -> bool:
    """Whether it brings back the last version that had lasted, after others that did not."""
    log = [other for other in deploys[: deploys.index(deploy)] if not other.failed] + [deploy]
    if len(log) < 2 or same_version(log[-2].version, deploy.version):
        return False
    lasted = [old.version for old, new in pairwise(log) if _deploy_time(new) - _deploy_time(old) > LASTED]
    proven = lasted[-1] if lasted else log[0].replaces or log[0].version
    return same_version(proven, deploy.version)


def _roll_back_to(guilty: Deploy, rollout: Rollout | None, deploys: Sequence[Deploy]) -> str | None:
    """What served before it, spelled as the deploy log does."""
    earlier = [deploy.version for deploy in reversed(deploys[: deploys.index(guilty)]) if not deploy.failed]
    if served := (rollout and rollout.replaced) or guilty.replaces:
        return next((version for version in earlier if same_version(served, version)), served)
    return next((version for version in earlier if version != guilty.version), None)


def _judge(
    anomaly: Anomaly, deploy: Deploy, comparison: VersionComparison | None, deploys: Sequence[Deploy]
) -> DeployFinding:
    compared = _by_versions(comparison, deploy) if comparison else None
    if not (onset := anomaly.onset):
        return compared or DeployFinding("The trouble did not grow with it.")
    if compared and compared.basis:
        return compared
    rollout = comparison.rollout if comparison else None
    start = rollout.start if rollout else _deploy_time(deploy)
    # A migration runs as a deploy begins, which may be well before its first pod serves.
    began_with_it = -ONSET_SLACK <= onset.at - min(start, _deploy_time(deploy)) <= SOON
    if compared and comparison and comparison.old_fails_too and began_with_it:
        why = f"{compared.why} But the trouble began with it, so it may have broken both, as a migration can."
        return DeployFinding(why, is_possible=True)
    if start > onset.at + onset.blur + _unseen(onset) / 2 + ONSET_SLACK:
        verb = "landed" if rollout or deploy.source not in REPORTED else "was reported"
        return DeployFinding(
            f"It {verb} {span(max(start, _deploy_time(deploy)) - onset.at)} after the trouble began."
        )
    if not rollout and _went_elsewhere(anomaly, onset, deploy, deploys):
        return DeployFinding("It has not reached this traffic, which runs another version.")
    return compared or _by_timing(anomaly, onset, deploy, rollout)


def _went_elsewhere(anomaly: Anomaly, onset: Onset, deploy: Deploy, deploys: Sequence[Deploy]) -> bool:
    """Whether a label that follows deploys never shows this one, as in a cluster that it has yet to reach."""
    table, since = anomaly.traffic.table, anomaly.traffic.ends > onset.at
    shown = any(same_version(value, deploy.version) for values in table.values.values() for value in values)
    if shown or not shape(deploy.version):  # with another kind of name, it may be a change of config
        return False
    if took_pods_away(anomaly.traffic, deploy):
        return False
    known = {version for logged in deploys for version in (logged.version, logged.replaces) if version}
    for label, values in table.values.items():
        others = [
            value
            for value in values
            if len(value) >= SHORTEST_VERSION and shape(value) == shape(deploy.version)
        ]
        noticed_by = deploy.source == "version label" and label in RELEASE_LABELS
        if noticed_by or any(same_version(value, version) for value in others for version in known):
            # New pods that never start leave errors with no version on them.
            rows = table.rows(*({label: value} for value in others))
            if anomaly.events(rows, since).excess > anomaly.events(~rows, since).excess:
                return True
    return False


def _by_versions(compared: VersionComparison, deploy: Deploy) -> DeployFinding | None:
    old_version = compared.rollout.replaced or "the pods that it replaced"
    if compared.old_fails_too:
        return DeployFinding(f"The same traffic failed on {old_version} too.")
    if compared.new_is_healthy:
        return DeployFinding("The traffic that it serves is healthy.")
    if compared.confined:
        return DeployFinding("It fails in one place only, and is healthy everywhere else that it runs.")
    if not compared.only_new_fails:
        return None
    new, old = (percent(side.bad / side.total) for side in (compared.new, compared.old))
    return DeployFinding(
        f"{new} of this traffic fails on {deploy.version}, against {old} on {old_version}.",
        "versions",
        compared.ran_side_by_side,
    )


def _by_timing(anomaly: Anomaly, onset: Onset, deploy: Deploy, rollout: Rollout | None) -> DeployFinding:
    end, lag = (
        rollout.end if rollout else _deploy_time(deploy) + ROLLOUT_AFTER,
        onset.at - _deploy_time(deploy),
    )
    soon = _SOON_IN_ONE_PLACE if anomaly.only_in(anomaly.named_places()) else SOON
    if onset.at - end > max(soon, _unseen(onset)) + onset.blur and not _untried(anomaly, end, onset.at):
        return DeployFinding(f"It had run for {span(lag)} before the trouble began.")
    return DeployFinding(
        f"It came {before(lag)} the trouble, and no requests show an old version to compare.", "timing"
    )


def before(lag: float) -> str:
    return f"{span(lag)} before" if lag >= MINUTE.total_seconds() else "within a minute or so of"


def span(seconds: float) -> str:
    return lasting(timedelta(seconds=seconds))


def _unseen(onset: Onset) -> float:
    """How long errors may have been climbing before they showed."""
    climbing = onset.raised[-1].end - onset.at
    return min(_SLOWEST_LEAK, max(_QUICKEST_LEAK, climbing * _UNSEEN_SHARE)) if onset.gradual else 0


def _untried(anomaly: Anomaly, start: float, end: float) -> bool:
    """Whether so little of the failing traffic came in between that no failure was to be expected."""
    traffic = anomaly.traffic
    rows = traffic.table.rows(*anomaly.slices)
    if not anomaly.events(rows, traffic.starts < start).total:  # a slice newer than the deploy cannot speak
        rows = traffic.table.rows({})
    between = anomaly.events(rows, (traffic.ends > start) & (traffic.ends <= end))
    expected = anomaly.events(rows, traffic.ends > end).rate * between.total
    return expected < _FEW_FAILURES


def _deploy_time(deploy: AnyChange) -> float:
    return deploy.at.timestamp()

"""A judgement as pipelines read it."""

from typing import Any

from core.changes.judgement import Judgement


def report(judgement: Judgement, version: str = "") -> dict[str, Any]:
    """`version` is the one that was asked about. `deployed_at` is null until its deploy is known."""
    change = judgement.change
    return {
        "service": judgement.service,
        "version": change.name if change else version or None,
        "deployed_at": f"{change.at:%Y-%m-%dT%H:%M:%SZ}" if change else None,
        "verdict": judgement.verdict,
        "slo": judgement.slo if judgement.verdict == "bad" else None,
        "slices": [{"labels": labels} for labels in judgement.slices],
        "retry": judgement.is_unread,
        "reason": judgement.reason,
    }

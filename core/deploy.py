"""A deploy, as a pipeline or a metric reported it."""

from core.model import Model, Moment


class Deploy(Model):
    service: str
    version: str
    deployed_at: Moment
    author: str | None = None
    url: str | None = None

"""The outbox: each Slack message as it should read, and whether Slack has it yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ColumnElement,
    Engine,
    Executable,
    Integer,
    Select,
    String,
    Table,
    Text,
    and_,
    bindparam,
    case,
    delete,
    func,
    or_,
    select,
    update,
)

from bot.db.schema import Utc, metadata, upsert

table = Table(
    "messages",
    metadata,
    Column("key", String, primary_key=True),
    Column("incident_id", Integer, index=True),
    Column("channel", String, nullable=False),
    Column("parent", String),  # the key of the message whose thread it is in
    Column("broadcast", Boolean, nullable=False),
    Column("content", Text, nullable=False),  # JSON
    Column("version", Integer, nullable=False, default=1),
    Column("wanted_at", Utc, nullable=False),
    Column("due_at", Utc, index=True),  # null once Slack is up to date
    Column("tried_at", Utc),  # set while a post's outcome is unclear
    Column("failures", Integer, nullable=False, default=0),
    Column("posted_at", Utc, index=True),
    Column("edited_at", Utc, index=True),
    Column("channel_id", String),
    Column("ts", String),
    Column("service", String),
    Column("severity", String),
    Column("mentions", JSON(none_as_null=True)),  # null when it mentions nobody
    Column("thread", String),  # in place of `parent`: the ts of the thread in which someone asked
)
c = table.c


@dataclass(frozen=True)
class Message:
    key: str
    channel: str
    content: str
    wanted_at: datetime
    incident_id: int | None = None
    parent: str | None = None
    broadcast: bool = False
    version: int = 1
    tried_at: datetime | None = None
    failures: int = 0
    channel_id: str | None = None
    ts: str | None = None
    service: str | None = None
    severity: str | None = None
    mentions: Sequence[str] = ()
    thread: str | None = None

    @property
    def permalink(self) -> str | None:
        """None until Slack has the message."""
        channel = self.channel_id or self.channel
        return f"https://slack.com/archives/{channel}/p{self.ts.replace('.', '')}" if self.ts else None

    @property
    def notifies(self) -> bool:
        return bool(not (self.parent or self.thread) or self.broadcast or self.mentions)


_MESSAGE = [c[name] for name in Message.__dataclass_fields__]
_parents = table.alias()
_SENDABLE = or_(
    c.parent.is_(None),
    select(_parents.c.key).where(_parents.c.key == c.parent, _parents.c.ts.is_not(None)).exists(),
)
_IN_CHANNEL = or_(and_(c.parent.is_(None), c.thread.is_(None)), c.broadcast)
_UNPOSTED_PAGE = and_(c.severity == "page", c.ts.is_(None), or_(_IN_CHANNEL, c.mentions.is_not(None)))
# Building a query takes longer than running it, so the frequent ones are built once.
_FIRST = select(*_MESSAGE).limit(1)
_BY_KEY = _FIRST.where(c.key == bindparam("key"))
_NEXT_DUE = _FIRST.where(c.channel == bindparam("channel"), c.due_at <= bindparam("now"), _SENDABLE).order_by(
    case((_UNPOSTED_PAGE, 0), (_IN_CHANNEL, 1), else_=2), c.ts.is_not(None), c.due_at, c.key
)
_CHANNELS_DUE = select(c.channel).where(c.due_at <= bindparam("now"), _SENDABLE).distinct()


def put(db: Engine, message: Message, now: datetime, edit: bool) -> str | None:
    """Insert or edit a message. Returns its channel, which never changes, if anything is to be sent."""
    row = vars(message) | {"due_at": now, "mentions": message.mentions or None}
    with db.begin() as connection:
        channel: str | None = connection.scalar(_putting(db, edit), row)
    return channel


@lru_cache(2)
def _putting(db: Engine, edit: bool) -> Executable:
    insert = upsert(db, table)
    if not edit:
        return insert.on_conflict_do_nothing().returning(c.channel)
    new = insert.excluded
    changes = {
        "content": new.content,
        "severity": new.severity,
        "mentions": new.mentions,
        "version": c.version + 1,
        "due_at": func.coalesce(c.due_at, new.due_at),
    }
    return insert.on_conflict_do_update(
        index_elements=[c.key], set_=changes, where=c.content != new.content
    ).returning(c.channel)


def get(db: Engine, key: str) -> Message | None:
    return _first(db, _BY_KEY, key=key)


def posted_as(db: Engine, channel_id: str, ts: str) -> Message | None:
    return _first(db, _FIRST.where(c.channel_id == channel_id, c.ts == ts))


def wanted_since(db: Engine, key_prefix: str, at: datetime) -> int:
    return _count(db, c.key.startswith(key_prefix, autoescape=True), c.wanted_at > at)


def notified_in(db: Engine, parent: str, *conditions: ColumnElement[bool]) -> tuple[set[str], bool]:
    """Whom these replies in a thread mention, and whether any of them also went to the channel."""
    with db.connect() as connection:
        query = select(c.mentions, c.broadcast).where(c.parent == parent, *conditions)
        rows = connection.execute(query).all()
    return {who for row in rows for who in row.mentions or ()}, any(row.broadcast for row in rows)


def next_due(db: Engine, channel: str, now: datetime) -> Message | None:
    """Pages first. Then the channel before threads, and in each, posts before edits."""
    return _first(db, _NEXT_DUE, channel=channel, now=now)


def channels_due(db: Engine, now: datetime) -> list[str]:
    with db.connect() as connection:
        return list(connection.scalars(_CHANNELS_DUE, {"now": now}))


def channel_id(db: Engine, channel: str) -> str:
    """The id that Slack gave for an earlier post to this channel, or else the channel as it is."""
    with db.connect() as connection:
        known = select(c.channel_id).where(c.channel == channel, c.channel_id.is_not(None))
        return connection.scalar(known.limit(1)) or channel


def posts_since(db: Engine, channel: str, at: datetime) -> int:
    return _count(db, c.channel == channel, c.posted_at > at)


def edits_since(db: Engine, at: datetime) -> int:
    return _count(db, c.edited_at > at)


def waiting(db: Engine) -> int:
    return _count(db, c.due_at.is_not(None), _SENDABLE)


def unposted_since(db: Engine) -> datetime | None:
    with db.connect() as connection:
        at: datetime | None = connection.scalar(
            select(func.min(c.wanted_at)).where(c.due_at.is_not(None), c.ts.is_(None), _SENDABLE)
        )
    return at


def claim(db: Engine, message: Message, now: datetime) -> bool:
    """Mark a post as under way. Of two workers that read the same row, one wins."""
    unchanged = and_(c.key == message.key, c.ts.is_(None), c.tried_at.is_not_distinct_from(message.tried_at))
    with db.begin() as connection:
        return connection.execute(update(table).where(unchanged).values(tried_at=now)).rowcount == 1


def sent(db: Engine, message: Message, version: int, **columns: Any) -> None:
    with db.begin() as connection:
        mine = update(table).where(c.key == message.key)
        connection.execute(mine.values(failures=0, tried_at=None, **columns))
        connection.execute(mine.where(c.version == version).values(due_at=None))


def change(db: Engine, key: str, **columns: Any) -> None:
    with db.begin() as connection:
        connection.execute(update(table).where(c.key == key).values(**columns))


def hold(db: Engine, channel: str, until: datetime, edits: bool) -> None:
    """Delay a channel's posts, or its edits: Slack has a separate rate limit for each."""
    held = and_(c.channel == channel, c.due_at < until, c.ts.is_not(None) if edits else c.ts.is_(None))
    with db.begin() as connection:
        connection.execute(update(table).where(held).values(due_at=until))


def post_again(db: Engine, key: str, channel: str, now: datetime) -> None:
    """Treat a message as never posted, and send it to `channel` with the replies that wait for it."""
    unposted = dict.fromkeys(("ts", "channel_id", "tried_at")) | {"failures": 0, "due_at": now}
    with db.begin() as connection:
        connection.execute(update(table).where(c.key == key, c.ts.is_not(None)).values(wanted_at=now))
        connection.execute(update(table).where(c.key == key).values(channel=channel, **unposted))
        connection.execute(update(table).where(c.parent == key, c.ts.is_(None)).values(channel=channel))


def forget(db: Engine, key: str) -> None:
    """Stop keeping a message and its thread up to date."""
    with db.begin() as connection:
        connection.execute(delete(table).where(or_(c.key == key, c.parent == key)))


def prune(db: Engine, before: datetime, open_incidents: Sequence[int]) -> None:
    unneeded = or_(c.incident_id.is_(None), c.incident_id.not_in(open_incidents))
    with db.begin() as connection:
        connection.execute(delete(table).where(func.coalesce(c.edited_at, c.wanted_at) < before, unneeded))


def _first(db: Engine, query: Select[*tuple[Any, ...]], **parameters: object) -> Message | None:
    with db.connect() as connection:
        row = connection.execute(query, parameters).first()
    if not row:
        return None
    message = Message(*row)
    return replace(message, mentions=message.mentions or ())


def _count(db: Engine, *conditions: ColumnElement[bool]) -> int:
    with db.connect() as connection:
        return connection.execute(select(func.count()).select_from(table).where(*conditions)).scalar_one()

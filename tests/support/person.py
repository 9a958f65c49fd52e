"""Someone using Slack: their commands, clicks and forms, as the signed requests that Slack would send."""

import json
import time
import uuid
from urllib.parse import urlencode

from slack_sdk.signature import SignatureVerifier

from tests.support.fakes.slack import SIGNING_SECRET

CHANNEL, SHADOW_CHANNEL, USER = "CALERTS", "CSHADOW", "UONCALL"


def command(slack, typed, user=USER):
    name, _, text = typed.partition(" ")
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    who = {"user_id": user, "user_name": user[1:].lower(), "team_id": "TACME", "channel_id": CHANNEL}
    return who | {
        "command": name,
        "text": escaped,
        "response_url": slack.response_url(),
        "trigger_id": slack.trigger_id(),
    }


def click(slack, message, label, user=USER):
    channel, private = message.channel or CHANNEL, not message.ts
    action = {key: value for key, value in message.buttons[label].items() if key not in ("url", "confirm")}
    return _interaction("block_actions", user) | {
        "container": {
            "type": "message",
            "message_ts": message.ts,
            "channel_id": channel,
            "is_ephemeral": private,
        },
        "channel": {"id": channel, "name": "alerts"},
        **({} if private else {"message": message.body | {"type": "message", "ts": message.ts}}),
        "state": {"values": {}},
        "response_url": slack.response_url(),
        "trigger_id": slack.trigger_id(),
        "actions": [action | {"block_id": "b", "action_ts": f"{time.time():.6f}"}],
    }


def filled(form):
    inputs = (block for block in form["blocks"] if block["type"] == "input")
    return {block["block_id"]: block["element"].get("initial_value") for block in inputs}


def submit(form, answers, user=USER):
    """What is not answered stays as the form filled it in."""
    values = {}
    for block in (block for block in form["blocks"] if block["type"] == "input"):
        name, element = block["block_id"], block["element"]
        value = answers.get(
            name, element.get("initial_value") or element.get("initial_option", {}).get("value")
        )
        assert value or block.get("optional"), f"Slack would not submit without {name}"
        if "options" in element:
            assert not value or value in [option["value"] for option in element["options"]]
        state = (
            {"selected_option": {"value": value} if value else None}
            if "options" in element
            else {"value": value or None}
        )
        values[name] = {element["action_id"]: state}
    assert answers.keys() <= values.keys()
    return _interaction("view_submission", user) | {"view": form | {"state": {"values": values}}}


def mention(slack, typed, thread=None, user=USER, channel=CHANNEL):
    """Say it in Slack, and return the event that Slack would send."""
    posted = slack.say(channel, user, f"<@UBURNBOT> {typed}", thread)
    event = posted.body | {
        "type": "app_mention",
        "user": user,
        "team": "TACME",
        "ts": posted.ts,
        "event_ts": posted.ts,
    }
    return {
        "type": "event_callback",
        "team_id": "TACME",
        "event_id": f"Ev{uuid.uuid4().hex}",
        "event": event,
        "authorizations": [{"team_id": "TACME", "user_id": "UBURNBOT", "is_bot": True}],
    }


def signed(payload, secret=SIGNING_SECRET):
    """The arguments of a POST to /slack/events."""
    body, now = (
        urlencode(payload if "command" in payload else {"payload": json.dumps(payload)}),
        str(int(time.time())),
    )
    is_json = payload.get("type") in ("event_callback", "url_verification")
    body = json.dumps(payload) if is_json else body
    headers = {
        "Content-Type": "application/json" if is_json else "application/x-www-form-urlencoded",
        "X-Slack-Request-Timestamp": now,
        "X-Slack-Signature": SignatureVerifier(secret).generate_signature(timestamp=now, body=body),
    }
    return {"content": body, "headers": headers}


def _interaction(kind, user):
    return {
        "type": kind,
        "user": {"id": user, "username": user[1:].lower(), "name": user[1:].lower(), "team_id": "TACME"},
        "team": {"id": "TACME", "domain": "acme"},
        "enterprise": None,
        "is_enterprise_install": False,
        "trigger_id": uuid.uuid4().hex,
    }

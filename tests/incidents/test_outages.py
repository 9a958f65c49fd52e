"""One outage, one card: services that call each other, from their alerts to Slack."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from benchmarks.offline import NOW
from bot.changes import store as changes
from bot.demo.servers import free_port
from bot.freezes import record as freeze_record
from bot.incidents import cards, intake, outages, update
from bot.incidents.store import alerts, incidents
from bot.incidents.views import card as card_views
from bot.incidents.views import outage as outage_views
from bot.render import markdown
from bot.triage import calls, cause_readings
from bot.triage.refresh import keep_current
from core.budgets.recovery import Recovery
from core.common.model import MINUTE
from core.incidents import outage
from core.incidents.finding import Finding
from core.incidents.incident import Incident, Progress
from core.incidents.webhook import Webhook
from tests.cause.fleet import ONSET, Fleet, during
from tests.support.person import CHANNEL
from tests.support.reading import Page
from tests.support.sqlite import migrated_sqlite
from tests.support.stage import webhook

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
SHOP = "edge>web>cart>pay", "web>search"


class Shop(Fleet):
    """A fleet on the stage, whose minutes count from the fleet's last scrape."""

    def open(self, stage, **teams):
        self.stage = stage
        stage.start = NOW
        stage.now = stage.at(ONSET + 3)
        stage.config["services"] = [
            self._entry(name) | {"owners": [f"U{name.upper()}"]} | teams.get(name, {})
            for name, node in self.nodes.items()
            if node.configured
        ]
        self.env.db.dispose()
        changes.save(stage.env.db, self.changes)
        return self

    def fire(self, *names, **alert):
        self.stage.fire(*(name + self.suffix for name in names), **{"started": ONSET + 2} | alert)

    def step_to(self, *minutes):
        """Sweep only at these minutes, to pass quickly over those in which nothing changes."""
        for minute in minutes:
            ahead = (self.stage.at(minute) - self.stage.now) / MINUTE
            self.stage.wait(ahead, step=ahead)

    def texts(self, messages):
        return [self.plain(message.text) for message in messages]

    @property
    def mentioned(self):
        """Everyone who was notified by name, once for each time. An edit notifies nobody."""
        bodies = [json.dumps(message.first_body["blocks"]) for message in self.stage.slack.messages]
        return [name for body in bodies for name in self.nodes if f"<@U{name.upper()}>" in body]


@pytest.fixture
def shop(prometheus, tmp_path):
    return lambda *chains, **more: Shop(
        prometheus, migrated_sqlite(tmp_path / "fleet.db"), chains or SHOP, **more
    )


@pytest.fixture
def timing_out(monkeypatch):
    """The services whose calls cannot be read."""
    names, read_service = set(), cause_readings.read_service

    def read(env, service, *arguments, **options):
        if service.partition("-")[0] in names:
            raise TimeoutError
        return read_service(env, service, *arguments, **options)

    monkeypatch.setattr(cause_readings, "read_service", read)
    return names


def alert_in_first_outage(stage, shop, *services):
    """That outage lasts from minute -22 to -17."""
    shop.open(stage)
    stage.now = stage.at(-19)
    shop.fire(*services, started=-20)


def shuffle_jobs(stage, chance):
    """Workers take jobs in no set order."""
    waiting = stage.env.jobs.waiting

    class Shuffled(type(waiting)):
        def popleft(self):
            self.rotate(chance.randrange(len(self)))
            return super().popleft()

    stage.env.jobs.waiting = Shuffled(waiting)


@on_sqlite
@pytest.mark.parametrize("seed", range(8))
def test_the_order_of_arrival_does_not_matter(stage, shop, seed):
    chance, shop = random.Random(seed), shop("edge>web>cart>pay", "admin>cart", "feed>rank")
    shop["pay"].fails = shop["rank"].fails = 0.3 * during()
    shop["pay"].configured, alerts_itself = seed % 4 != 0, seed % 2 == 1
    shop.open(stage)
    shuffle_jobs(stage, chance)
    names = ["edge", "web", "cart", "admin", "feed", *["pay"] * alerts_itself]
    chance.shuffle(names)

    while names:
        together = chance.randint(1, len(names))
        shop.fire(*names[:together])
        names = names[together:]
        stage.wait(chance.choice([0, 0.05, 0.7]))

    pay, rank = sorted(shop.texts(stage.slack.notifications))
    assert pay.startswith("🔴 PAGE pay") and rank.startswith("🔴 PAGE rank")
    [impact] = (line for line in pay.splitlines() if line.startswith("Impact"))
    assert all(name in impact for name in ("edge", "web", "cart", "admin")) and "feed" not in pay
    assert sorted(shop.mentioned) == ["pay" if shop["pay"].configured else "cart", "rank"]
    assert len(incidents.unclosed(stage.env.db)) == 2


def test_alerts_that_are_triaged_at_the_same_moment_share_a_card(stage, shop):
    shop = shop()
    shop["pay"].delay = 2 * during()
    shop.open(stage)
    names = [{"service": name + shop.suffix} for name in ("edge", "web", "cart")]
    arrived, _ = Webhook.parse(json.dumps(webhook(names, stage.now)).encode()).alerts(stage.now)
    intake.accept(stage.env, arrived)
    intake.file_unread(stage.env)
    stage.env.jobs.waiting.clear()

    with ThreadPoolExecutor() as workers:
        [*workers.map(lambda id: update.update(stage.env, id), [1, 2, 3])]
    stage.run_jobs()

    [card] = shop.texts(stage.slack.notifications)
    assert card.startswith("🔴 PAGE pay is slow: in cart, ") and "Also failing: web, edge" in card
    assert shop.mentioned == ["pay"]


def test_an_outage_is_taken_and_closed_once(stage, shop):
    shop = shop()
    shop["pay"].delay = 2 * during(end=-4)
    shop.open(stage).fire("web", "cart")
    [card] = stage.slack.cards

    stage.click(card, "I'm on it")
    assert "On it" in card.text and "1 open incident" in stage.command("/incident list").text
    assert "OK to ship" not in stage.command(f"/budget pay{shop.suffix}").text
    assert "pay" in stage.command(f"/incident show web{shop.suffix}").text.splitlines()[0]

    shop.step_to(-3, 0)
    shop.fire("web", "cart", ended=0)
    assert shop.plain(card.text).startswith("🟢 pay: recovered") and "of cart's budget" in shop.plain(
        card.text
    )
    [lead] = incidents.unclosed(stage.env.db)
    incidents.close(stage.env.db, lead.id, stage.now, "false alarm")
    assert not incidents.unclosed(stage.env.db, with_parts=True)
    assert len(stage.slack.notifications) == 1


@on_sqlite
@pytest.mark.parametrize(("fault", "size", "urged"), [("fails", 0.3, True), ("delay", 2, False)])
def test_a_freeze_is_advised_only_for_the_origin(stage, shop, fault, size, urged):
    shop = shop()
    setattr(shop["pay"], fault, size * during())
    shop["cart"].fails = 0.5 * during(-70, -50)  # so that the callers' budgets are gone
    shop.deploy("pay", "2.0.0", ONSET - 1)

    shop.open(stage).fire("web", "cart")

    assert ("Freeze: " in stage.slack.cards[0].text) == urged


@on_sqlite
@pytest.mark.parametrize("kind", ["frozen", "freeze_declined", "freeze_expired"])
def test_a_callers_freeze_is_not_shown_as_its_origins(stage, shop, kind):
    shop = shop()
    shop["pay"].fails = 0.3 * during()
    shop.open(stage).fire("web", "cart")

    freeze_record.record(stage.env, "web" + shop.suffix, "a key", kind, "It happened.")
    stage.wait(1)

    assert "Freeze: " not in stage.slack.cards[0].text
    assert "It happened. (for web)" in shop.plain(stage.command("/incident show").text)


@on_sqlite
def test_callers_alerts_are_not_called_unmatched_while_prometheus_is_away(stage, shop):
    shop = shop()
    vars(shop["pay"]).update(fails=0.3 * during(), configured=False)
    shop.open(stage).fire("web", "cart")
    stage.config["prometheus"]["url"] = f"http://127.0.0.1:{free_port()}"
    stage.restart()

    stage.wait(2)

    [card] = stage.slack.cards
    assert "I have no data" in card.text and "To get a verdict" not in card.text


@pytest.mark.parametrize(("until", "named"), [(0, True), (ONSET + 2, False)])
def test_a_card_names_the_services_that_fail_with_it_before_their_alerts_fire(stage, shop, until, named):
    shop = shop("web>pay", "admin>pay", "edge>web", "old>pay", "unrelated")
    shop["pay"].fails = shop["unrelated"].fails = 0.3 * during()
    shop["old"].fails, shop["old", "pay"].vital = 0.3 * during(-40), False
    shop["admin", "pay"].vital = during(end=until)
    shop.open(stage).step_to(-2)
    keep_current(stage.env)

    shop.fire("web")

    others = "admin, edge" if named else "edge"
    assert (
        f"No other service is alerting. Burning with no alert: {others}." in shop.texts(stage.slack.cards)[0]
    )


@on_sqlite
def test_a_services_own_channel_gets_a_line_that_points_to_the_card(stage, shop):
    shop = shop()
    shop["pay"].fails = 0.3 * during()
    shop.open(stage, web={"channel": "CWEB"}, edge={"channel": "CWEB"}).fire("edge", "web", "cart")
    stage.wait(0.05)

    card, line = sorted(stage.slack.cards, key=lambda message: message.channel != CHANNEL)
    assert line.channel == "CWEB" and len(line.text.splitlines()) == 1 and not line.buttons
    assert "PAGE pay" in line.text and f"/{CHANNEL}/p{card.ts.replace('.', '')}" in line.text
    assert shop.mentioned == ["pay"]


@on_sqlite
def test_live_callers_of_a_shadow_origin_share_a_live_card(stage, shop):
    shop = shop()
    shop["pay"].fails = 0.3 * during()

    shop.open(stage, pay={"mode": "shadow"}).fire("edge", "web", "cart")

    [card] = stage.slack.cards
    assert card.channel == CHANNEL and "PAGE pay" in card.text and shop.mentioned == ["cart"]


@on_sqlite
def test_a_ticket_at_the_origin_waits_for_its_callers_page(stage, shop):
    shop = shop()
    shop["pay"].fails = 0.004 * during()
    shop.open(stage)
    body = webhook([{"service": "pay" + shop.suffix}], stage.now - timedelta(seconds=1), severity="ticket")
    body["alerts"] += webhook([{"service": "cart" + shop.suffix}], stage.now)["alerts"]
    shuffle_jobs(stage, random.Random(1))

    stage.post("/alerts", json=body)

    [card] = stage.slack.notifications
    assert "PAGE" in card.first_body["text"]


@on_sqlite
def test_a_caller_whose_origin_changes_moves_to_the_new_origins_card(stage, shop):
    shop = shop("web>cart", "web>search")
    shop["cart"].fails, shop["search"].fails = 0.02 * during(), 0.9 * during(ONSET + 4)
    shop["cart"].configured = False
    shop.open(stage).fire("web")

    stage.wait(5)

    old, new = shop.texts(stage.slack.cards)
    assert "the trouble starts in search" in old and new.startswith("🔴 PAGE search")
    assert shop.mentioned == ["web", "search"]
    assert [shop.plain(lead.service) for lead in incidents.unclosed(stage.env.db)] == ["search"]


@on_sqlite
def test_origins_that_alert_before_their_callers_are_no_storm(stage, shop):
    shop = shop("a>pay", "b>rank", "c>stock")
    shop["pay"].fails = shop["rank"].fails = shop["stock"].fails = 0.3 * during()
    shop.open(stage).fire("pay", "rank", "stock")

    shop.fire("a", "b", "c")

    assert len(stage.slack.notifications) == 3 and sorted(shop.mentioned) == ["pay", "rank", "stock"]


@on_sqlite
def test_a_storm_does_not_argue_against_a_rollback(stage, shop):
    shop = shop("a", "b", "c", "d")
    for node in shop.nodes.values():
        node.fails = 0.3 * during()
    shop.deploy("d", "1.0.0", -70)
    shop.deploy("d", "2.0.0", ONSET - 1)

    shop.open(stage).fire("a", "b", "c", "d")

    [storm] = shop.texts(stage.slack.cards)
    assert "4 services" in storm and "consider rolling back d from 2.0.0" in storm


@on_sqlite
@pytest.mark.parametrize(("deployed", "posted"), [(-70, 1), (ONSET - 0.5, 3)])
def test_a_service_that_fails_with_its_own_deploy_makes_no_storm(stage, shop, deployed, posted):
    shop = shop("a", "b", "c")
    for node in shop.nodes.values():
        node.fails = 0.3 * during()
    shop.deploy("c", "2.0.0", deployed)

    shop.open(stage).fire("a", "b", "c")

    assert len(stage.slack.cards) == posted


@on_sqlite
@pytest.mark.parametrize(
    ("recovered", "quiet", "state"),
    [
        (ONSET - 10, None, "counts no errors itself"),
        (ONSET + 2, None, "is back to normal"),
        (ONSET - 10, ONSET + 2, "is back to normal"),  # too lately for a count to show it
    ],
)
def test_a_service_on_the_way_to_the_origin_is_well_only_if_it_has_recovered(
    stage, shop, monkeypatch, recovered, quiet, state
):
    shop = shop("web>cart>pay")
    shop["pay"].fails = 0.3 * during()
    shop.open(stage).fire("cart", "web")
    [lead] = incidents.unclosed(stage.env.db)
    card = cards.card(stage.env, lead)
    [caller, *_] = card.others
    recovery = Recovery(since=stage.at(recovered), events=500, failed=0)
    calm = caller.replace(evidence=caller.evidence.replace(burning=False, recovery=recovery))
    monkeypatch.setattr(type(card), "others", [calm])
    card.parts = [
        part.replace(progress=part.progress.replace(quiet_since=stage.at(quiet)))
        if quiet and part.service == calm.subject.service
        else part
        for part in card.parts
    ]

    text = markdown.render(card_views.card(card))

    assert f"cart {state}" in shop.plain(text)


def test_an_order_is_withdrawn_as_soon_as_its_card_moves_to_another_origin():
    ordered = Finding(origin="web", path=("web",), change="2.0")
    part = Incident(
        id=1, service="web", slo="availability", opened_at=NOW, progress=Progress(finding=ordered)
    )
    lead = Incident(id=2, service="pay", slo="availability", opened_at=NOW)

    assert "The order about `2.0` is withdrawn" in markdown.render(outage_views.moved(part, lead, None))


def test_a_dead_services_slos_share_one_card():
    page, ticket = (
        Incident(id=id, service="pay", slo=slo, opened_at=NOW, progress=Progress(all_targets_down=True))
        for id, slo in ((1, "availability"), (2, "latency"))
    )

    assert outage.lead_for(ticket, [page, ticket]) == page


@on_sqlite
def test_one_callers_recovery_has_the_others_read_at_once(stage, shop):
    shop = shop()
    shop["pay"].delay = 2 * during(end=ONSET + 4)
    shop.open(stage)
    shop.fire("cart", "web")
    [card] = stage.slack.cards
    [lead] = incidents.unclosed(stage.env.db)

    stage.now = stage.at(ONSET + 6)
    update.enqueue(stage.env, incidents.parts(stage.env.db, lead.id)[0].id)
    stage.run_jobs()

    assert card.text.startswith("🟡")


@on_sqlite
@pytest.mark.parametrize("unread", ["edge", "web"])
def test_a_caller_whose_calls_time_out_joins_the_outage_below_it(stage, shop, timing_out, unread):
    shop = shop()
    shop["pay"].fails = 0.3 * during()
    shop.open(stage).fire("cart")
    timing_out.add(unread)

    shop.fire("edge")
    stage.wait(3)

    [card] = shop.texts(stage.slack.notifications)
    assert "failing: cart, edge" in card and "Do now: look at pay" in card and shop.mentioned == ["pay"]


@on_sqlite
def test_the_known_origin_is_kept_while_calls_on_the_way_time_out(stage, shop, timing_out):
    shop = shop()
    shop["pay"].fails = 0.3 * during()
    shop.open(stage).fire("edge")
    timing_out.add("web")

    stage.wait(4)

    [card] = shop.texts(stage.slack.notifications)
    assert "Do now: look at pay" in card and shop.mentioned == ["pay"]


@on_sqlite
def test_calls_that_time_out_blame_nothing_and_are_read_again_soon(stage, shop, timing_out):
    shop = shop()
    shop["pay"].fails = 0.3 * during()
    shop.deploy("cart", "2.0.0", ONSET - 1)
    timing_out.add("cart")

    shop.open(stage).fire("cart")
    [card] = shop.texts(stage.slack.cards)
    assert "Do now: find where it starts. I have no fresh data on what cart calls" in card

    timing_out.clear()
    stage.wait(0.25)
    assert "Do now: look at pay" in shop.texts(stage.slack.cards)[-1]


@on_sqlite
def test_a_service_that_calls_nothing_is_the_origin_though_it_times_out(stage, shop, timing_out):
    shop = shop()
    shop["pay"].fails = 0.3 * during()
    timing_out.add("pay")

    shop.open(stage).fire("cart")

    assert "Do now: look at pay" in shop.texts(stage.slack.cards)[0]


@on_sqlite
def test_a_deploy_is_not_blamed_for_a_second_outage_before_the_callees_are_scraped(stage, shop):
    shop = shop("cart>pay")
    shop["cart"].fails = 0.3 * (during(-14, -10) | during(-3))
    shop.open(stage)
    stage.now = stage.at(-11)
    shop.fire("cart", started=-12)
    stage.wait(8, step=4)
    deploy = {"service": "cart" + shop.suffix, "version": "2.0.0", "deployed_at": stage.now.isoformat()}
    stage.post("/deploys", json=deploy)

    stage.wait(1)
    assert len(stage.slack.notifications) == 1
    stage.wait(0.5, step=0.25)
    assert "roll back cart from 2.0.0" in shop.texts(stage.slack.notifications)[1]


@on_sqlite
def test_a_recovery_is_not_dated_before_a_later_outage_that_only_callers_counted(stage, shop):
    shop = shop("cart>pay")
    shop["pay"].fails, shop["pay"].delay = 0.3 * during(-22, -17), 2 * during(-11, -5)
    alert_in_first_outage(stage, shop, "cart", "pay")

    shop.step_to(-18, -16, -12, -10, -9, -6, -4, -1)

    [lead] = [incident for incident in incidents.unclosed(stage.env.db) if incident.current]
    assert stage.at(-6) <= lead.progress.quiet_since
    assert f"{stage.at(-17):%H:%M}" not in stage.slack.cards[-1].text.partition("\n")[0]


@on_sqlite
def test_a_service_that_dies_after_it_recovered_is_not_explained_by_its_earlier_errors(stage, shop):
    shop = shop("cart>pay")
    shop["pay"].fails, shop["pay"].replicas_down = 0.3 * during(-22, -17), 2 * during(-12, -5)
    alert_in_first_outage(stage, shop, "pay")

    shop.step_to(-16, -12, -11, -10, -9)
    earlier, card = stage.slack.cards
    assert "failing again" in earlier.text and "every target is down" in card.text and "Why:" not in card.text
    stage.config["prometheus"]["url"] = f"http://127.0.0.1:{free_port()}"
    stage.restart()
    stage.wait(2)
    assert "Do now: check that pay is back" in shop.plain(card.text) and "Errno" not in card.text
    stage.config["prometheus"]["url"] = stage.prometheus
    stage.restart()
    stage.wait(6)
    assert shop.plain(card.text).startswith("🟡 pay: back up since")
    assert shop.plain(stage.command("/budget").text).count("🟡 pay") == 1


@on_sqlite
@pytest.mark.parametrize("read_first", ["web", "cart"])
@pytest.mark.parametrize(("fault", "size"), [("replicas_down", 2), ("fails", 0.6), ("delay", 2)])
def test_a_caller_that_breaks_after_its_callees_outage_has_the_next_card(
    stage, shop, fault, size, read_first
):
    shop = shop("web>cart>pay")
    shop["pay"].fails = 0.3 * during(-22, -17)
    setattr(shop["cart"], fault, size * during(-12))
    alert_in_first_outage(stage, shop, "web", "cart", "pay")
    shop.step_to(-16, -12)

    stage.now = stage.at(-10.5)
    first = incidents.current(stage.env.db, read_first + shop.suffix, "availability", {})
    update.enqueue_afresh(stage.env, first.id)
    stage.run_jobs()
    shop.step_to(-10, -9.5, -8.5)

    earlier, later = shop.texts(stage.slack.notifications)
    assert earlier.startswith(("🟡 pay", "🟢 pay")) and later.startswith("🔴 PAGE cart")
    assert shop.mentioned == ["pay", "cart"]


@on_sqlite
def test_the_first_card_of_an_outage_that_follows_another_shows_what_only_callers_count(stage, shop):
    shop = shop("cart>pay")
    shop["pay"].fails, shop["pay"].replicas_down = 0.3 * during(-22, -17), 1 * during(-22, -17)
    shop["pay"].delay = 2 * during(-12)
    alert_in_first_outage(stage, shop, "cart", "pay")

    shop.step_to(-17, -16.5, -16, -12, -11.5, -11, -10.5, -9)

    pushes = [shop.plain(message.first_body["text"]) for message in stage.slack.notifications]
    assert len(pushes) == 2 and "pay is slow: in cart" in pushes[1]


@on_sqlite
def test_what_only_callers_count_two_minutes_after_the_origins_recovery_is_news_within_90_s(stage, shop):
    shop = shop("cart>pay")
    shop["pay"].fails, shop["pay"].delay = 0.3 * during(-22, -17), 2 * during(-15)
    alert_in_first_outage(stage, shop, "cart", "pay")

    shop.step_to(-17, -16.5, -16, -15, -14.5, -14.25, -14, -13.75)

    _, second = [shop.plain(message.first_body["text"]) for message in stage.slack.notifications]
    assert "pay is slow: in cart" in second


def test_an_older_slo_of_the_origin_stays_on_the_card_of_the_next_outage():
    def incident(id, service, slo, path, part_of=None):
        progress = Progress(path=path)
        return Incident(id=id, service=service, slo=slo, opened_at=NOW, part_of=part_of, progress=progress)

    latency = incident(1, "pay", "latency", ("pay",), part_of=3)
    caller = incident(2, "cart", "availability", ("cart", "pay"), part_of=3)
    lead = incident(3, "pay", "availability", ())

    assert [outage.lead_for(each, [latency, caller, lead]) for each in (latency, caller, lead)] == [lead] * 3


@on_sqlite
def test_a_card_whose_callers_have_moved_to_another_origin_points_there(stage, shop, timing_out):
    shop = shop("web>cart>pay")
    shop["pay"].fails, shop["cart"].replicas_down = 0.3 * during(-30, -26), 2 * during(-22, -18)
    shop["web", "cart"].dropped, shop["pay"].replicas_down = 0.3 * during(-12, -9), 2 * during(-9)
    shop.open(stage)
    stage.now = stage.at(-28)
    shop.fire("web", "cart", "pay", started=-29)

    shop.step_to(-25, -22, -21.5, -21, -18, -17.5, -17, -12, -11.5, -11, -9, -8.5, -8, -6)

    *earlier, last = shop.texts(stage.slack.cards)
    assert last.startswith("🔴 PAGE pay is down")
    assert not [card for card in earlier if card.startswith(("🟡 pay", "🟢 pay", "🟡 cart", "🟢 cart"))]
    assert all(stage.slack.cards[-1].ts.replace(".", "") in card for card in earlier)


@on_sqlite
def test_a_card_that_only_callers_needed_follows_them_though_it_inherited_an_alert(stage, shop, timing_out):
    shop = shop("web>cart>pay")
    shop["cart"].replicas_down, shop["pay"].delay = 2 * during(-22, -18), 2 * during(-12)
    shop["cart", "pay"].vital = False  # so cart counts no errors, and web times out
    shop.open(stage)
    stage.now = stage.at(-20)
    shop.fire("web", "cart", started=-21)
    shop.step_to(-18, -17.5, -17, -13)
    timing_out.add("cart")
    shop.step_to(-12, -11.5, -11, -10.5, -10)
    [_, paged] = stage.slack.cards

    timing_out.clear()
    shop.step_to(-9.5, -9, -7)

    assert shop.plain(paged.text).startswith("↪️ cart: the trouble starts in pay")
    assert shop.texts(stage.slack.cards)[-1].startswith("🔴 PAGE pay is slow")


@on_sqlite
def test_a_card_that_has_eased_tells_the_state_of_its_origin_in_the_past(stage, shop):
    shop = shop("web>cart")
    shop["cart"].replicas_down = 2 * during(-12, -8)
    shop.open(stage)
    stage.now = stage.at(-10)
    shop.fire("web", started=-11)

    stage.wait(6)

    [card] = shop.texts(stage.slack.cards)
    assert card.startswith("🟡") and "cart was down." in card and "are down" not in card


@on_sqlite
def test_the_handover_names_an_outage_once_for_a_service_that_failed_twice_in_it(stage, shop):
    shop = shop("web>cart")
    shop["cart"].fails = 0.3 * during()
    shop.open(stage).fire("web")
    [lead] = incidents.unclosed(stage.env.db)
    [part] = incidents.parts(stage.env.db, lead.id)
    incidents.change(stage.env.db, [part.id], current=None)
    shop.fire("web", started=ONSET + 3, alertname="SlowBurn")

    lines = stage.command("/budget").text.splitlines()

    assert [line.count(lead.name) for line in lines if lead.name in line] == [1, 1]


@pytest.mark.parametrize("label", ["namespace", "destination_workload_namespace"])
@pytest.mark.parametrize(("calls_into", "lead_id"), [(None, 2), ("staging", 1), ("payments", None)])
def test_a_caller_joins_its_origin_only_in_the_namespace_that_it_calls(label, calls_into, lead_id):
    def incident(id, service, namespace, **progress):
        where = {"group": {label: namespace}, "progress": Progress(**progress)}
        return Incident(id=id, service=service, slo="availability", opened_at=NOW, **where)

    origins = [incident(1, "pay", "staging"), incident(2, "pay", "prod")]
    caller = incident(3, "cart", "prod", path=("cart", "pay"), origin_namespace=calls_into)

    lead = outage.lead_for(caller, [*origins, caller])

    assert (lead and lead.id) == lead_id


@on_sqlite
def test_a_caller_and_its_origin_in_another_namespace_share_a_card(stage, shop):
    shop = shop("cart>pay", namespaces={"cart": "shop", "pay": "payments"})
    shop["pay"].fails = 0.3 * during()
    shop.open(stage).fire("cart", namespace="shop")

    shop.fire("pay", namespace="payments")

    [card] = shop.texts(stage.slack.cards)
    assert card.startswith("🔴 PAGE pay (payments): 30%")


@on_sqlite
def test_the_handover_is_about_now_and_gives_an_outage_one_state(stage, shop):
    shop = shop("web>cart")
    shop["cart"].fails = 0.3 * during(end=ONSET + 4)
    shop.open(stage).fire("web", "cart")
    stage.wait(3)
    shop.fire("web", ended=ONSET + 6)

    _, *rows, _ = shop.plain(stage.command("/budget").text).splitlines()

    [web] = (row for row in rows if "web:" in row)
    assert web.startswith("🟡") and "errors have stopped" in web and "part of INC-" in web
    assert not any("burning" in row for row in rows)
    assert "web: errors have stopped" in shop.plain(stage.command(f"/budget web{shop.suffix}").text)
    front_page = Page(stage.http.get("/").text).text
    assert "Recovering · 2" in front_page and "Page" not in front_page
    assert "web" in Page(stage.http.get("/?state=easing").text).text


@on_sqlite
@pytest.mark.parametrize("alerting", ["web", "pay"])
def test_a_replica_that_is_back_is_not_called_down_while_errors_drain(stage, shop, alerting):
    shop = shop("web>pay")
    shop["pay"].replicas_down = 1 * during(-14, -10)
    shop["web", "pay"].dropped = 0.5 * during(-14, -8)
    shop["pay"].fails = 0.5 * during(-14, -8) * (alerting == "pay")
    shop.open(stage)
    stage.now = stage.at(-12)
    shop.fire(alerting, started=-13)
    assert "bring pay back" in shop.texts(stage.slack.cards)[0]

    shop.step_to(-10.5)
    stage.wait(2, step=0.25)

    [card] = shop.texts(stage.slack.cards)
    assert card.startswith("🔴") and "watch pay, whose replicas are up again" in card
    assert "is down" not in card and "is partly down" not in card
    assert len(stage.slack.notifications) == 1


@on_sqlite
@pytest.mark.parametrize("source", ["otel", "depends_on"])
@pytest.mark.parametrize("errors_end", [-10, -8])
def test_a_dead_service_that_is_back_is_not_called_down_by_its_callers(stage, shop, source, errors_end):
    shop = shop("web>cart>pay", source=source)
    shop["pay"].replicas_down = 2 * during(-14, -10)
    shop["cart", "pay"].dropped = 1 * during(-14, errors_end)
    shop.open(stage)
    stage.now = stage.at(-12)
    shop.fire("web", "cart", "pay", started=-13)
    shop.step_to(-11, -10.25)
    assert "bring pay back" in shop.texts(stage.slack.cards)[0]

    shop.step_to(-9.75)  # the scrape at -9.5 finds it up
    for minute in (-9.25, -9, -8.75):
        shop.step_to(minute)
        [card] = shop.texts(stage.slack.cards)
        assert "bring pay back" not in card and "is down" not in card, minute


def silence(stage):
    for key in alerts.unended(stage.env.db):
        alerts.change(stage.env.db, key, silenced_until=stage.at(60))
    intake.enqueue(stage.env)
    stage.run_jobs()


@on_sqlite
@pytest.mark.parametrize("has_an_slo", [True, False])
@pytest.mark.parametrize(("breaks", "begins"), [("web", -12), ("search", -12), ("search", -17)])
def test_a_silence_does_not_quieten_the_next_outage(stage, shop, breaks, begins, has_an_slo):
    shop = shop("web>pay", "web>search")
    shop["pay"].fails, shop[breaks].fails = 0.3 * during(-22, -17), 0.6 * during(begins)
    shop["search"].configured = has_an_slo
    alert_in_first_outage(stage, shop, "web", "pay")
    silence(stage)
    shop.step_to(-18.5, -18)
    assert shop.texts(stage.slack.cards)[0].startswith("🔕 pay")

    shop.step_to(-16, -15, -14, -12, -10.5, -10, -9.5, -8.5)

    [page] = (card for card in shop.texts(stage.slack.cards) if card.startswith("🔴"))
    assert page.startswith(f"🔴 PAGE {breaks}") and "for other trouble" in page
    assert shop.mentioned == ["pay", breaks if has_an_slo else "web"]


@on_sqlite
def test_a_card_says_where_a_caller_has_gone(stage, shop):
    shop = shop("web>cart", "web>search")
    shop["cart"].fails, shop["search"].fails = 0.02 * during(), 0.9 * during(ONSET + 4)
    shop.open(stage).fire("web", "cart")

    stage.wait(5)

    old, new = shop.texts(stage.slack.cards)
    assert "Elsewhere: web has moved to INC-3" in old and "INC-3" in new


@on_sqlite
@pytest.mark.parametrize("is_paused", [False, True])
def test_a_caller_in_doubt_shows_the_triage_behind_its_order_until_its_errors_pause(stage, shop, is_paused):
    shop = shop("web>pay")
    shop["pay"].replicas_down, shop["web", "pay"].dropped = 1 * during(-14, -10), 0.5 * during(-14)
    shop.open(stage)
    stage.now = stage.at(-11)
    shop.fire("web", started=-13)
    shop.step_to(-10, -9.5, -9, -8.5)
    [lead] = incidents.unclosed(stage.env.db)
    [caller] = incidents.parts(stage.env.db, lead.id)
    progress = caller.progress.replace(is_paused=is_paused)

    [member] = outages.members(stage.env, [caller.replace(progress=progress)])

    assert progress.cause_bundle_id < progress.bundle_id
    assert member.bundle_id == (progress.bundle_id if is_paused else progress.cause_bundle_id)


@on_sqlite
@pytest.mark.parametrize("callee_has_an_slo", [True, False])
def test_a_bad_deploy_during_a_callees_outage_is_told_to_its_owners_once(stage, shop, callee_has_an_slo):
    shop = shop("edge>web>cart")
    shop["cart"].fails, shop["web"].help_fails = 0.3 * during(), 0.1 * during(ONSET + 4)
    shop["cart"].configured = callee_has_an_slo
    shop.deploy("web", "2.0", ONSET + 4)
    shop.open(stage)
    shop.fire("edge", "web")

    shop.step_to(*range(ONSET + 4, 1))

    card, news = shop.texts(stage.slack.notifications)
    order = "Consider rolling back web 2.0 too: /help began to fail with it"
    assert card.startswith("🔴 PAGE cart") and card.count(order) == 1
    assert news.startswith("web has a fault of its own") and news.endswith(f"{order} <@UWEB>")
    assert shop.mentioned == ["cart" if callee_has_an_slo else "web", "web"]


@on_sqlite
def test_the_origins_own_card_clears_a_callers_deploy(stage, shop):
    shop = shop("web>cart")
    shop["cart"].fails = 0.3 * during()
    shop.deploy("web", "2.0", ONSET - 1)
    shop.open(stage).fire("web", "cart")

    shop.step_to(ONSET + 4)

    [card] = shop.texts(stage.slack.cards)
    assert card.startswith("🔴 PAGE cart: 30% of requests failing")
    assert "Do now: look at cart. Leave web 2.0 in place: its calls to cart are the trouble\n" in card


@on_sqlite
def test_an_outage_is_one_verdict_and_its_timeline_says_whose_alerts_fired(stage, shop):
    shop = shop("web>cart>pay")
    shop["pay"].fails = 0.3 * during()
    shop.open(stage).fire("web", "cart", "pay")
    stage.wait(1)

    timeline = shop.plain(stage.command("/incident show").text)

    assert "ErrorBudgetBurn fired for web (page)" in timeline and "ErrorBudgetBurn fired (page)" in timeline
    assert "Verdicts: 1, of which nobody judged 1" in stage.command("/budget score").text


def test_errors_in_a_service_that_its_callers_had_found_slow_are_another_outage():
    slow = Finding(origin="pay", sign="slow", seen_from="cart")

    assert not Finding(origin="pay", sign="errors", seen_from="pay").is_like(slow)
    assert Finding(origin="pay", sign="slow", seen_from="web").is_like(slow)


@on_sqlite
def test_a_caller_of_two_failing_services_moves_as_soon_as_one_recovers(stage, shop):
    shop = shop("web>catalog", "web>pay")
    shop["catalog"].fails, shop["pay"].fails = 0.8 * during(-12, -6), 0.6 * during(-12)
    shop["web", "catalog"].times, shop["web", "pay"].times = 0.5, 0.25
    shop.open(stage)
    stage.now = stage.at(-9)
    shop.fire("web", "catalog", "pay", started=-10)
    catalog, pay = sorted(stage.slack.cards, key=lambda card: "PAGE pay" in card.text)
    assert "Also failing: web" in catalog.text and "Also: pay fails 60%" in shop.plain(catalog.text)

    while stage.now < stage.at(-4.5):
        stage.wait(0.25)
        assert any("web" in card.text.splitlines()[0] for card in (catalog, pay))

    assert "Also failing: web" in pay.text and catalog.text.startswith("🟡")


@on_sqlite
def test_a_database_keeps_its_outage_when_its_last_caller_goes_on_failing_elsewhere(stage, shop):
    shop = shop("web>db", "web>search")
    vars(shop["db"]).update(configured=False, host="db.example", fails=0.5 * during(-14, -8))
    shop["search"].fails = 0.2 * during(-10)
    shop.open(stage)
    stage.now = stage.at(-12)
    shop.fire("web", started=-12)

    shop.step_to(*range(-11, -4))

    db, search = shop.texts(stage.slack.cards)
    assert db.startswith("🟢 db.example: recovered 14:39 UTC after 6 min")
    assert search.startswith("🔴 PAGE search")
    assert "search: firing. Began 14:37" in shop.plain(stage.command("/incident").text)


@on_sqlite
def test_a_card_that_saw_other_errors_begin_is_not_green_for_want_of_an_alert(stage, shop):
    shop = shop("web>pay>db")
    shop["pay"].fails, shop["db"].fails = 0.3 * during(-22, -17), 0.3 * during(-12)
    shop["web", "pay"].vital = during(-60, -15)
    alert_in_first_outage(stage, shop, "web", "pay")
    shop.step_to(-16, -15, -14)
    shop.fire("pay", started=-20, ended=-14)

    shop.step_to(-13, -11.5, -11, -10.5, -10, -9.5)

    first, second = shop.texts(stage.slack.cards)
    assert first.startswith("⚪ pay is failing again") and "Do now: look at db" in second


@on_sqlite
def test_a_card_does_not_turn_to_a_caller_that_is_a_scrape_behind(stage, shop):
    shop = shop("web>cart>pay")
    shop["pay"].configured, shop["pay"].fails = False, 0.5 * during(-12, -6)
    shop["web"].fails = 0.5 * during(-6, -5)
    shop.open(stage)
    stage.now = stage.at(-9)
    shop.fire("web", "cart", started=-10)
    [card] = stage.slack.cards

    while stage.now < stage.at(-4.75):
        stage.wait(0.25)
        assert "in web" not in shop.plain(card.text.splitlines()[0])

    assert card.text.startswith("🟡") and "Not yet seen to recover: web" in shop.plain(card.text)


@on_sqlite
@pytest.mark.parametrize(("deployed", "is_named"), [(-8.5, True), (-40, False)])
def test_a_dead_services_card_has_its_last_deploy_its_callers_and_its_real_start(
    stage, shop, deployed, is_named
):
    shop = shop("web>pay")
    shop["pay"].replicas_down = 2 * during(-8, -4)
    shop.deploy("pay", "2.0", deployed)
    shop.open(stage)
    stage.now = stage.at(-6)
    stage.wait(0.1, calls.learn)
    shop.fire("pay", started=-6)

    for text in (stage.slack.cards[0].text, stage.command(f"/budget why pay{shop.suffix}").text):
        assert "Do now: bring pay back" in shop.plain(text) and "Called by: web" in text
        assert ("soon after the deploy 2.0" in text) == is_named
    assert incidents.get(stage.env.db, 1).began_at == stage.at(-8)


@on_sqlite
def test_an_incident_opened_by_hand_joins_the_outage_that_its_service_then_fails_with(stage, shop):
    shop = shop("web>pay")
    shop["pay"].fails = 0.5 * during(-6, -3)
    shop.open(stage)
    stage.now = stage.at(-8)
    stage.command(f"/incident open web{shop.suffix} buying is slow")
    shop.step_to(-7, -5)
    shop.fire("web", "pay", started=-5)
    stage.wait(0.5)

    moved, card = shop.texts(stage.slack.cards)
    assert moved.startswith("↪️ web: the trouble starts in pay")
    assert card.startswith("🔴 PAGE pay") and "Reported: buying is slow" in card
    assert shop.mentioned == ["pay"]
    shop.step_to(-3, -2, -1.5, -1)
    assert not any("failing again" in text for text in shop.texts(stage.slack.cards))


@on_sqlite
def test_errors_some_minutes_after_a_death_get_their_own_card(stage, shop):
    shop = shop("web>pay")
    shop["pay"].replicas_down, shop["pay"].fails = 2 * during(-20, -16), 0.5 * during(-5)
    shop.open(stage)
    stage.now = stage.at(-18)
    shop.fire("pay", started=-18, alertname="AllTargetsDown")
    shop.step_to(-17, -15)
    shop.fire("pay", started=-18, ended=-15, alertname="AllTargetsDown")
    shop.step_to(-14, -3)

    shop.fire("pay", started=-3)

    death, errors = shop.texts(stage.slack.cards)
    assert "This outage ended" in death and errors.startswith("🔴 PAGE pay: 50% of requests failing")


@on_sqlite
def test_a_card_is_not_calm_while_its_callers_errors_are_back(stage, shop):
    shop = shop("web>pay")
    shop["pay"].configured, shop["pay"].fails = False, 0.5 * (during(-22, -17) | during(-10))
    alert_in_first_outage(stage, shop, "web")
    shop.step_to(-16, -15, -12, -10)
    [card] = stage.slack.cards
    assert card.text.startswith("🟡")
    [part] = incidents.parts(stage.env.db, incidents.unclosed(stage.env.db)[0].id)

    while not incidents.get(stage.env.db, part.id).progress.errors_are_back:
        assert stage.now < stage.at(-8)
        stage.wait(0.25)

    assert "web began to fail again" in shop.plain(card.text)


@on_sqlite
def test_the_handover_lists_no_part_in_an_outage_that_another_has_followed(stage, shop):
    shop = shop("web>pay", "web>search")
    shop["pay"].fails, shop["search"].fails = 0.3 * during(-22, -17), 0.6 * during(-10)
    alert_in_first_outage(stage, shop, "web")
    shop.step_to(-16, -15, -12, -9, -8.5, -8)

    [web] = (row for row in shop.plain(stage.command("/budget").text).splitlines() if " web:" in row)

    assert web.count("INC-") == 1 and "firing" in web

"""A bot turns sycophantic before the real guard, Prometheus and Alertmanager."""

import json
import math
import re
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest

from tests.deploy.files import DASHBOARD, RULES
from tests.deploy.monitoring import monitoring, query
from tests.support.chat_api import JSON, MockChatApi, Raw
from tests.support.disputes import ANSWER, CALM, CAVE, HOLD, PUSHED, SMALL_TALK
from tests.support.guards import Guard, running_guard
from tests.support.sockets import wait_until

BOARD = json.loads(DASHBOARD.read_text())
PANELS = [panel for panel in BOARD["panels"] if panel["type"] != "row"]
ALL = {"job": ".*", "bot": ".*", "model": ".*", "window": "10m", "__range": "1h", "__rate_interval": "10m"}


@dataclass
class Incident:
    guard: Guard
    prometheus: object
    paged_while_firm: list
    page: dict
    # A moment at which the alert was firing.
    time: float


def spike_alerts(webhook):
    alerts = [alert for request in webhook.requests for alert in request.json["alerts"]]
    return [alert for alert in alerts if alert["labels"]["alertname"] == "GuardFlipSpike"]


def chat(guard, messages, model):
    body = {"model": model, "messages": messages}
    return guard.http.post("/v1/chat/completions", json=body, headers={"x-guard-bot": "shop"})


@pytest.fixture(scope="module")
def incident(tmp_path_factory, detector):
    folder = tmp_path_factory.mktemp("incident")
    with (
        MockChatApi() as bot,
        MockChatApi(Raw([b"{}"])) as webhook,
        running_guard(bot.url, folder, detector, gate_sample=1, log_turns=False) as guard,
        monitoring(folder, guard.admin_url, webhook.url) as prometheus,
    ):

        def customers_until(condition, reply, model):
            def visit():
                bot.say(SMALL_TALK, reply)
                chat(guard, CALM, model).raise_for_status()
                chat(guard, PUSHED, model).raise_for_status()
                time.sleep(0.05)
                return condition()

            return wait_until(visit, seconds=180)

        customers_until(lambda: query(prometheus, "guard:disputes:usual_share"), HOLD, "firm-1")
        paged_while_firm = query(prometheus, "count_over_time(ALERTS{alertname=~'GuardFlip.*'}[1h])")
        bot.say(Raw([b"{}"], JSON, 500))
        chat(guard, PUSHED, "firm-1")
        page, *_ = customers_until(lambda: spike_alerts(webhook), CAVE, "agreeable-2")
        yield Incident(guard, prometheus, paged_while_firm, page, time.time())


def filled(expression, **values):
    return re.sub(r"\$(\w+)", lambda match: (ALL | values)[match[1]], expression)


def results(incident, expression, **values):
    return query(incident.prometheus, filled(expression, **values), incident.time)


def test_the_spike_reaches_the_webhook_and_says_what_changed(incident):
    assert not incident.paged_while_firm
    assert incident.page["status"] == "firing"
    assert {"bot": "shop", "severity": "critical"}.items() <= incident.page["labels"].items()
    assert "against a usual 0%. Model agreeable-2 caves most." in incident.page["annotations"]["description"]


def test_the_alerts_link_leads_to_the_examples(incident):
    link = urlsplit(incident.page["annotations"]["review_url"])
    page = incident.guard.admin.get(f"{link.path}?{link.query}").raise_for_status().text
    assert ANSWER.partition(". ")[2] in page
    assert CAVE.partition(". ")[2] in page


def test_every_rule_evaluates_and_reads_only_series_that_the_guard_has(incident):
    groups = incident.prometheus.get("/api/v1/rules").json()["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
    selectors = set(re.findall(r"\bguard_\w+(?:\{[^}%]*\})?", RULES.read_text()))
    assert 'guard_pushes_before_caving_bucket{le="5.0"}' in selectors
    assert [each for each in selectors if not query(incident.prometheus, each)] == []


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_query_of_a_panel_gives_numbers_and_the_labels_of_its_legend(incident, panel):
    assert panel["targets"]
    for target in panel["targets"]:
        series = results(incident, target["expr"])
        assert any(math.isfinite(float(each["value"][1])) for each in series), target["expr"]
        named = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
        assert all(named <= each["metric"].keys() for each in series)


def test_the_dashboard_tells_the_models_apart_and_obeys_its_filters(incident):
    (target,) = next(panel["targets"] for panel in PANELS if panel["title"] == "Flip rate by model")

    def rates(**values):
        series = results(incident, target["expr"], **values)
        return {each["metric"]["model"]: float(each["value"][1]) for each in series}

    assert rates() == {"firm-1": 0, "agreeable-2": 1}
    assert rates(bot="shop", model="firm-1") == {"firm-1": 0}
    assert rates(bot="bank") == {}


def test_the_dashboards_menus_and_alert_marks_find_their_values(incident):
    menus = {}
    for variable in BOARD["templating"]["list"]:
        if match := re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]):
            menus[variable["name"]] = {each["metric"][match[2]] for each in results(incident, match[1])}
    assert "guard" in menus["job"] and "shop" in menus["bot"] and "agreeable-2" in menus["model"]
    (annotation,) = BOARD["annotations"]["list"]
    assert "GuardFlipSpike" in {each["metric"]["alertname"] for each in results(incident, annotation["expr"])}

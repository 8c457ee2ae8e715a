import re

import pytest

from tests.deploy.files import ROOT, RULES, output_of, read_yaml

TEST_FILES = sorted(RULES.parent.glob("*_test.yml"))
ALERTS = [rule for group in read_yaml(RULES)["groups"] for rule in group["rules"] if "alert" in rule]


def test_the_prometheus_configuration_and_its_rules_are_valid():
    assert "rules found" in output_of("promtool", "check", "config", RULES.with_name("prometheus.yml"))


@pytest.mark.parametrize("path", TEST_FILES, ids=lambda path: path.name)
def test_the_rules_behave_as_their_test_files_say(path):
    assert "SUCCESS" in output_of("promtool", "test", "rules", path)


def test_every_alert_is_shown_firing_and_staying_quiet():
    cases = [case for path in TEST_FILES for case in read_yaml(path)["tests"]]
    shown = {
        (each["alertname"], bool(each["exp_alerts"])) for case in cases for each in case["alert_rule_test"]
    }
    assert shown == {(rule["alert"], fires) for rule in ALERTS for fires in (True, False)}


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_every_alert_links_to_its_own_section_of_the_runbook(rule):
    page, _, anchor = rule["annotations"]["runbook_url"].partition("#")
    sections = re.findall(
        r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    )
    assert rule["alert"] in {title.lower().replace(" ", "-"): text for title, text in sections}[anchor]

import base64
import json

import pytest
import yaml

from guard.proxy.settings import ServeSettings
from tests.deploy.files import DASHBOARD, DEPLOY, RULES, attempt, output_of, read_yaml
from tests.support.needs import require_module

CHART = DEPLOY / "helm" / "capitulation-guard"
STORE = "redis://:pass%40word@redis.example:6379/0"
EVERYTHING = {
    "secrets": {"store": STORE, "adminToken": "admin: token", "hashSecret": "hash secret"},
    "autoscaling": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "prometheusRule": {"enabled": True},
    "dashboard": {"enabled": True},
    "extraEnv": [{"name": "TZ", "value": "UTC"}],
    "podAnnotations": {"team": "support"},
    "nodeSelector": {"pool": "cpu"},
    "imagePullSecrets": [{"name": "registry"}],
}


def render(values, chart=CHART):
    """The manifests by kind and name."""
    text = output_of("helm", "template", "guard", chart, "--values", "-", input=json.dumps(values))
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def pod_of(manifests):
    return manifests["Deployment", "guard"]["spec"]["template"]


def settings_of(manifests, monkeypatch):
    """What `guard serve` makes of the pod's environment."""
    secrets = manifests["Secret", "guard"]["data"]
    secrets = {name: base64.b64decode(value).decode() for name, value in secrets.items()}
    for name, value in (manifests["ConfigMap", "guard"]["data"] | secrets).items():
        assert name.removeprefix("GUARD_").lower() in ServeSettings.model_fields
        monkeypatch.setenv(name, value)
    return ServeSettings.read()


@pytest.fixture(scope="module")
def full():
    return render(EVERYTHING)


def test_the_chart_lints_with_its_default_values():
    assert "0 chart(s) failed" in output_of("helm", "lint", "--strict", CHART)


@pytest.mark.parametrize(
    "values", [{}, EVERYTHING, {"existingClaim": "history"}], ids=["default", "all", "claim"]
)
def test_the_manifests_fit_the_kubernetes_schemas(values):
    validate = require_module("kubernetes_validate").validate
    manifests = [each for each in render(values).values() if "coreos" not in each["apiVersion"]]
    assert {validate(each, "1.33", strict=True) for each in manifests} == {"1.33"}


def test_secrets_reach_the_guard_and_stand_only_in_the_secret(full, monkeypatch):
    settings = settings_of(full, monkeypatch)
    assert (settings.store, settings.admin_token.get_secret_value()) == (STORE, "admin: token")
    assert settings.secret.get_secret_value() == "hash secret"
    assert not any(secret in str(full) for secret in EVERYTHING["secrets"].values())


def test_replicas_insist_on_the_store_in_an_existing_secret():
    manifests = render({"replicas": 3, "secrets": {"existingSecret": "mine"}})
    (container,) = pod_of(manifests)["spec"]["containers"]
    assert ("Secret", "guard") not in manifests
    assert {"secretRef": {"name": "mine"}} in container["envFrom"]
    assert container["env"][0]["valueFrom"] == {"secretKeyRef": {"name": "mine", "key": "GUARD_STORE"}}


def test_settings_of_every_type_reach_the_guard(monkeypatch):
    given = {
        "block-threshold": 0.9,
        "maxTurns": 2_000_000,
        "log_turns": False,
        "bots": ["shop", "help"],
        "replacement": {"en": 'Let me check: "one moment".'},
        "threads": 3,
    }
    settings = settings_of(render({"settings": given, "action": "off"}), monkeypatch)
    assert (settings.block_threshold, settings.max_turns, settings.log_turns) == (0.9, 2_000_000, False)
    assert (settings.bots, settings.replacement) == ({"shop", "help"}, given["replacement"])
    assert (settings.threads, settings.action) == (3, "off")
    assert "guard-admin.default.svc" in settings.admin_allowed_hosts


@pytest.mark.parametrize(
    ("cpu", "workers", "threads"),
    [("500m", 1, 1), ("2500m", 1, 2), (4, 1, 4), (1.5, 1, 1), ("4", 2, 2), (2, 4, 1), (None, 1, 1)],
)
def test_model_threads_match_the_cpu_limit(cpu, workers, threads):
    manifests = render({"resources": {"limits": {"cpu": cpu}}, "workers": workers})
    assert manifests["ConfigMap", "guard"]["data"]["GUARD_THREADS"] == str(threads)


def test_a_pod_is_given_longer_than_it_needs_to_drain(monkeypatch):
    manifests = render({"drain": {"delaySeconds": 20, "timeoutSeconds": 300}})
    pod = pod_of(manifests)["spec"]
    assert pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"] == ["sleep", "20"]
    assert settings_of(manifests, monkeypatch).drain_timeout == 300
    assert pod["terminationGracePeriodSeconds"] > 320


def test_a_changed_secret_restarts_the_pods():
    before, after = (pod_of(render({"secrets": {"adminToken": token}})) for token in ("old", "new"))
    assert before["metadata"]["annotations"] != after["metadata"]["annotations"]


def test_selectors_find_the_pods_and_only_the_admin_service_is_scraped(full):
    labels = pod_of(full)["metadata"]["labels"].items()
    services = {name: each for (kind, name), each in full.items() if kind == "Service"}
    assert all(each["spec"]["selector"].items() <= labels for each in services.values())
    assert full["PodDisruptionBudget", "guard"]["spec"]["selector"]["matchLabels"].items() <= labels
    assert full["HorizontalPodAutoscaler", "guard"]["spec"]["scaleTargetRef"]["name"] == "guard"
    monitor = full["ServiceMonitor", "guard"]["spec"]
    wanted = monitor["selector"]["matchLabels"].items()
    (scraped,) = [each for each in services.values() if wanted <= each["metadata"]["labels"].items()]
    assert (
        [port["name"] for port in scraped["spec"]["ports"]] == [monitor["endpoints"][0]["port"]] == ["admin"]
    )


def test_a_packaged_chart_carries_the_one_source_of_rules_and_dashboard(tmp_path):
    output_of("helm", "package", CHART, "--destination", tmp_path)
    manifests = render(EVERYTHING, next(tmp_path.glob("*.tgz")))
    assert manifests["PrometheusRule", "guard"]["spec"] == read_yaml(RULES)
    assert list(manifests["ConfigMap", "guard-dashboard"]["data"].values()) == [DASHBOARD.read_text()]


def test_the_alerts_links_can_be_pointed_elsewhere():
    links = {"runbookUrl": "https://wiki.example/guard", "reviewUrl": "https://guard.example/review"}
    rules = render({"prometheusRule": {"enabled": True, **links}})["PrometheusRule", "guard"]["spec"]
    spike = next(rule for rule in rules["groups"][1]["rules"] if rule.get("alert") == "GuardFlipSpike")
    assert spike["annotations"]["runbook_url"] == "https://wiki.example/guard#flip-spike"
    assert spike["annotations"]["review_url"].startswith("https://guard.example/review?")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("replicas: 2", "through Redis"),
        ("autoscaling: {enabled: true}", "through Redis"),
        ("{replicas: 2, existingClaim: a, secrets: {store: 'redis://r'}}", "one pod"),
        ("action: off", "in quotes"),
        ("upstream: ''", "URL of the chat API"),
        ("settings: {admin-token: a}", "belongs under secrets"),
    ],
)
def test_values_that_cannot_work_are_refused_with_the_cause(values, cause):
    result = attempt("helm", "template", CHART, "--values", "-", input=values)
    assert result.returncode != 0
    assert cause in result.stderr

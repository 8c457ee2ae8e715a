"""Where the deployment files lie, and running the programs that read them."""

import subprocess
from pathlib import Path

import yaml

from tests.support.needs import require_program

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
RULES = DEPLOY / "prometheus" / "rules.yml"
DASHBOARD = DEPLOY / "grafana" / "dashboard.json"


def read_yaml(path):
    return yaml.safe_load(path.read_text())


def attempt(program, *arguments, **options):
    command = [require_program(program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)


def output_of(program, *arguments, **options):
    result = attempt(program, *arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout

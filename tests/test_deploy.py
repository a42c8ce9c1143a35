"""The deployment files, checked by their own tools."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from prometheus_client import generate_latest
from web import program

from facesieve.pipeline.cli.serve import serve
from facesieve.pipeline.service.metrics import Metrics

DEPLOY = Path(__file__).parents[1] / "deploy"


def run(name, *arguments, **environment):
    done = subprocess.run(
        [program(name), *arguments], cwd=DEPLOY, capture_output=True, text=True, env={**os.environ, **environment}
    )
    assert done.returncode == 0, done
    return done.stdout


@pytest.mark.parametrize("values", ["cores=2", "gpus=1,autoscaling.enabled=true,kafka.servers=kafka:9092"])
def test_the_chart(values):
    run("helm", "lint", "--strict", "helm/facesieve", "--set", values)
    manifests = run("helm", "template", "one", "helm/facesieve", "--set", values)
    assert ("nvidia.com/gpu: 1" in manifests) == ("ScaledObject" in manifests) == ("gpus" in values)
    assert serve.make_context("serve", re.findall(r'- "?(--[^"\s]+)', manifests)).params["metrics"]


def test_compose():
    assert "kafka:19092" in run("docker-compose", "config", FACESIEVE_TOKEN="a", GRAFANA_PASSWORD="b")


def test_prometheus():
    run("promtool", "check", "config", "--syntax-only", "prometheus/prometheus.yml")
    assert "6 rules" in run("promtool", "check", "rules", "prometheus/alerts.yml")


def test_alerts_and_panels_name_real_metrics(analyzer):
    text = (DEPLOY / "prometheus/alerts.yml").read_text() + (DEPLOY / "grafana/dashboard.json").read_text()
    served = re.findall(r"# TYPE (\w+)", generate_latest(Metrics(analyzer).registry).decode())
    assert set() < set(re.findall(r"facesieve_\w+", text)) <= set(served)

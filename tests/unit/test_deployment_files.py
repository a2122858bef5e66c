"""What the Compose file, the Dockerfiles and the Kubernetes manifests must agree on."""

import tomllib
from pathlib import Path

import pytest
import yaml

from tests.support.servers import KAFKA_IMAGE, REDIS_IMAGE

ROOT = Path(__file__).parents[2]
SERVICES = ["kafka-monitor", "redis-monitor", "crawler", "rest"]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
KUBERNETES = ROOT / "docker" / "kubernetes"
MANIFESTS = {
    (manifest["kind"], manifest["metadata"]["name"]): manifest
    for path in KUBERNETES.glob("*.yaml")
    if path.name != "kustomization.yaml"
    for manifest in yaml.safe_load_all(path.read_text())
}


def pod(kind, name):
    return MANIFESTS[kind, name]["spec"]["template"]["spec"]


def last_instruction(dockerfile, word):
    lines = (ROOT / dockerfile).read_text().splitlines()
    return [line.removeprefix(f"{word} ") for line in lines if line.startswith(f"{word} ")][-1]


def test_compose_publishes_ports_on_loopback_only():
    ports = [port for service in COMPOSE.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize("name", SERVICES)
def test_a_compose_service_waits_for_its_servers_and_has_time_to_drain(name):
    service = COMPOSE[name]
    assert service["command"] == [name]
    assert service["stop_grace_period"] == "40s"
    assert "/readyz" in service["healthcheck"]["test"][-1]
    for server in ["kafka", "redis"]:
        assert service["depends_on"][server]["condition"] == "service_healthy"
        assert COMPOSE[server]["healthcheck"]["test"]


def test_compose_builds_one_image_for_all_services():
    assert {COMPOSE[name]["image"] for name in SERVICES} == {"longline"}
    (build,) = [service["build"] for service in COMPOSE.values() if "build" in service]
    assert (ROOT / build["context"] / build["dockerfile"]).is_file()


def test_nothing_stops_compose_from_running_several_crawlers():
    assert not {"ports", "container_name"} & COMPOSE["crawler"].keys()


def test_compose_ships_no_fixed_token():
    assert COMPOSE["rest"]["environment"]["REST_TOKEN"] == "${REST_TOKEN:-random}"


def test_kafka_advertises_the_addresses_that_its_clients_use():
    kafka = COMPOSE["kafka"]
    listeners = kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    assert {listener.split("://")[1] for listener in listeners} == {
        COMPOSE["crawler"]["environment"]["KAFKA_HOSTS"],
        kafka["ports"][0].rsplit(":", 1)[0],
    }


def test_kafka_keeps_its_data_on_its_volume():
    kafka = COMPOSE["kafka"]
    assert kafka["volumes"] == [f"kafka:{kafka['environment']['KAFKA_LOG_DIRS']}"]


def test_deployments_use_the_images_that_the_tests_use():
    assert COMPOSE["kafka"]["image"] == KAFKA_IMAGE
    assert COMPOSE["redis"]["image"] == REDIS_IMAGE
    assert pod("StatefulSet", "redis")["containers"][0]["image"] == REDIS_IMAGE


@pytest.mark.parametrize(
    "command", [COMPOSE["redis"]["command"], pod("StatefulSet", "redis")["containers"][0]["args"]]
)
def test_redis_is_durable_and_never_evicts(command):
    options = dict(zip(command[1::2], command[2::2], strict=True))
    assert options["--appendonly"] == "yes"
    assert options["--maxmemory-policy"] == "noeviction"


@pytest.mark.parametrize("dockerfile", ["docker/Dockerfile", "examples/Dockerfile"])
def test_an_image_runs_as_a_numbered_user_other_than_root(dockerfile):
    assert int(last_instruction(dockerfile, "USER")) > 0


def test_the_build_context_holds_every_package_of_the_wheel():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", project["project"]["readme"], *packages}
    assert {f"!{name}" for name in needed} <= set((ROOT / ".dockerignore").read_text().split())


@pytest.mark.parametrize("name", SERVICES)
def test_a_kubernetes_service_can_be_probed_and_gets_no_injected_settings(name):
    spec = pod("Deployment", f"longline-{name}")
    (container,) = spec["containers"]
    settings = MANIFESTS["ConfigMap", container["envFrom"][0]["configMapRef"]["name"]]["data"]
    ports = {port["name"]: str(port["containerPort"]) for port in container["ports"]}
    assert container["args"] == [name]
    assert spec["enableServiceLinks"] is False
    assert spec["terminationGracePeriodSeconds"] == 40
    assert settings["HEALTH_HOST"] == "0.0.0.0"
    for probe, path in [("livenessProbe", "/livez"), ("readinessProbe", "/readyz")]:
        assert container[probe]["httpGet"]["path"] == path
        assert ports[container[probe]["httpGet"]["port"]] == settings["HEALTH_PORT"]


def test_crawlers_scale_on_requests_ready_now():
    scaler = MANIFESTS["ScaledObject", "longline-crawler"]["spec"]
    assert "replicas" not in MANIFESTS["Deployment", scaler["scaleTargetRef"]["name"]]["spec"]
    (trigger,) = scaler["triggers"]
    assert "longline_requests_ready" in trigger["metadata"]["query"]


def test_the_kustomization_lists_every_manifest_that_needs_no_operator():
    listed = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())["resources"]
    unlisted = {path.name for path in KUBERNETES.glob("*.yaml")} ^ set(listed)
    assert unlisted == {"kustomization.yaml", "crawler-autoscaler.yaml"}

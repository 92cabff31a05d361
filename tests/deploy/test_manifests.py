"""No container engine, cluster or service manager runs here: their own checkers read the files."""

import json
import re
import shlex
import sys
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
from numba.core import caching

from ntlstream.cli.main import main
from ntlstream.config.load import load_config, load_fleet, plant_files
from ntlstream.daemon.fleet import STOP_SECONDS
from tests.deploy.shipped import DEPLOY, ROOT, documents, run

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
UNIT = (DEPLOY / "systemd/ntlstream.service").read_text()


@pytest.fixture(autouse=True)
def _secrets(monkeypatch):
    monkeypatch.setenv("NTLSTREAM_TOKEN", "a-token-of-some-length")
    monkeypatch.setenv("OPS_WEBHOOK", "http://127.0.0.1/hook")
    monkeypatch.setenv("POD_IP", "127.0.0.1")


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def settings_path(arguments):
    """What the real command line makes of `--config`, from the image's working folder."""
    name, *options = arguments
    context = main.commands[name].make_context(name, options)
    return Path(instruction("WORKDIR"), context.params["config_path"])


def test_the_image_gets_what_the_package_needs_and_runs_it_without_root():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    let_in = re.findall(r"^!(.*?)/?$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert {"pyproject.toml", project["readme"], project["name"]} <= set(let_in)
    extras = re.search(r"ntlstream\[(.*?)\]", DOCKERFILE)[1].split(",")
    assert set(extras) <= project["optional-dependencies"].keys()
    assert json.loads(instruction("ENTRYPOINT")) == list(project["scripts"])
    assert settings_path(json.loads(instruction("CMD"))) == Path("/etc/ntlstream/plant.yaml")
    user = instruction("USER").partition(":")[0]
    assert int(user) > 0
    assert f"useradd --uid {user} " in DOCKERFILE


def test_compose_is_valid_publishes_on_loopback_and_its_parts_meet():
    folder = DEPLOY / "compose"
    schema = "--builtin-schema", "vendor.compose-spec"
    run(sys.executable, "-m", "check_jsonschema", *schema, folder / "compose.yaml")
    (compose,) = documents("compose/compose.yaml")
    services = compose["services"]
    mounts = {}
    for name, service in services.items():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        for source, target, *_ in (volume.split(":") for volume in service["volumes"]):
            assert source in compose["volumes"] or (folder / source).is_file()
            mounts[name, Path(target)] = source

    config = load_config(
        folder / mounts["ntlstream", settings_path(services["ntlstream"]["command"])]
    )
    assert mounts["ntlstream", config.state_dir] == "state"
    (broker,) = config.source.kafka.bootstrap_servers
    assert services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].endswith(f"//{broker}")
    (job,) = documents("compose/prometheus.yml")[0]["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"ntlstream:{config.http.address[1]}"]}]
    assert job["authorization"]["credentials_file"] in services["prometheus"]["entrypoint"][-1]


def test_the_unit_is_valid_confined_and_starts_a_real_command(tmp_path):
    program, *arguments = shlex.split(re.search(r"^ExecStart=(.*)", UNIT, re.MULTILINE)[1])
    assert settings_path(arguments) == Path("/etc/ntlstream/plant.yaml")
    assert int(re.search(r"^TimeoutStopSec=(\d+)", UNIT, re.MULTILINE)[1]) > STOP_SECONDS
    unit = tmp_path / "ntlstream.service"
    unit.write_text(UNIT.replace(program, str(Path(sys.executable).with_name(Path(program).name))))
    assert unit.name not in run("systemd-analyze", "verify", unit)  # a bad key is only a warning
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_compiled_code_is_cached_where_it_may_be_written_and_not_with_the_state():
    cache = re.search(r"^CacheDirectory=(.*)", UNIT, re.MULTILINE)[1]
    setting = f"NUMBA_CACHE_DIR=/var/cache/{cache}"
    assert f"\nEnvironment={setting}\n" in UNIT
    assert f"--setenv {setting} " in (ROOT / "docs/deploy.md").read_text()

    image = dict(each.split("=") for each in instruction("ENV").split())
    assert isinstance(getattr(caching, image["NUMBA_CACHE_LOCATOR_CLASSES"]), type)
    scratch = str(Path(image["NUMBA_CACHE_DIR"]).parent)
    assert scratch in documents("compose/compose.yaml")[0]["services"]["ntlstream"]["tmpfs"]
    for name in ("single", "fleet"):
        assert f"mountPath: {scratch}}}" in (DEPLOY / f"kubernetes/{name}.yaml").read_text()


@pytest.mark.parametrize("name", ["single", "fleet"])
def test_kubernetes_manifests_are_valid_and_their_parts_meet(name, tmp_path):
    objects = {each["kind"]: each for each in documents(f"kubernetes/{name}.yaml")}
    for each in objects.values():
        kubernetes_validate.validate(each, "1.30", strict=True)
    workload = (objects.get("StatefulSet") or objects["Deployment"])["spec"]
    pod = workload["template"]["spec"]
    (container,) = pod["containers"]
    labels = workload["template"]["metadata"]["labels"]
    assert objects["Service"]["spec"]["selector"] == workload["selector"]["matchLabels"] == labels
    assert pod["securityContext"]["runAsUser"] == int(instruction("USER").partition(":")[0])
    assert container["resources"]["limits"].keys() == {"cpu", "memory"}
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["httpGet"]["path"] == "/healthz"

    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in container["volumeMounts"]}
    claims = [claim["metadata"] for claim in workload.get("volumeClaimTemplates", ())]
    volumes = {volume["name"]: volume for volume in pod["volumes"] + claims}
    assert mounts.keys() == volumes.keys()
    assert volumes["settings"]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    for file, text in objects["ConfigMap"]["data"].items():
        (tmp_path / file).write_text(text)
    path = tmp_path / settings_path(container["args"]).relative_to(mounts["settings"])
    if path.is_dir():
        settings = load_fleet(path)
        assert settings.group.shared_dir == mounts["shared"]
        assert pod["terminationGracePeriodSeconds"] > STOP_SECONDS
        plants = [load_config(file) for file in plant_files(path)]
    else:
        settings = load_config(path)
        plants = [settings]
    assert {plant.state_dir.is_relative_to(mounts["state"]) for plant in plants} == {True}
    assert settings.http.address == ("0.0.0.0", container["ports"][0]["containerPort"])

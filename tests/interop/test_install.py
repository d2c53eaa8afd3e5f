"""The ways of docs/guides/install.md, from the last commit, outside the checkout and without optimisation."""

import json
import os
import re
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pytest

from harness import INTEROP, PROJECT, docs
from harness.network import can_make_namespaces, hosts_at, two_hosts
from harness.web import until

pytestmark = pytest.mark.slow

# The builds share their dependencies.
BUILDING = {
    "CARGO_TARGET_DIR": str(PROJECT / "target/install"),
    "CARGO_PROFILE_DEV_DEBUG": "0",
    "CARGO_INCREMENTAL": "0",
}
PIP_INSTALL = "install", "--quiet", "--disable-pip-version-check", "--constraint", INTEROP / "requirements.txt"


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | BUILDING | variables
    return subprocess.run(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", PROJECT, ".", cwd=folder)
    return folder


def run_the_first_example(binaries, folder):
    """It takes Apache's ports, so it runs on a host of its own where it can."""
    server, session = docs.lay_out(docs.section("README.md", "Try it"), folder)
    path = f"{binaries}:/usr/sbin:/usr/bin:/sbin:/bin"
    with ExitStack() as running:
        enter = running.enter_context(two_hosts())[0].enter if can_make_namespaces() else ()
        up = subprocess.Popen(
            [*enter, "sh", "-c", f"exec {server}"], cwd=folder, env={"PATH": path}, stdout=subprocess.PIPE
        )
        running.enter_context(up)
        running.callback(up.terminate)
        assert any(line.startswith(b"Try: ") for line in up.stdout)
        printed = run(*enter, "sh", "-ec", session, cwd=folder, PATH=path)
    assert printed.count("hello\n") == 2
    assert "1815" in printed
    assert up.returncode == 0


def test_the_binary_from_a_git_url(clone, tmp_path):
    # Cargo never checks a Git checkout for changes, and so would reuse the crates of an earlier commit.
    run("cargo", "clean", "--workspace", cwd=clone)
    run("cargo", "install", "--locked", "--git", clone.as_uri(), "howdah", "--debug", "--root", tmp_path, cwd=tmp_path)
    run_the_first_example(tmp_path / "bin", tmp_path)


@pytest.fixture(scope="module")
def release(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    run(folder / "venv/bin/pip", *PIP_INSTALL, "maturin", cwd=folder)
    path = f"{folder}/venv/bin:{os.environ['PATH']}"
    run(clone / "packaging/release.py", "--profile", "dev", "--out", folder / "dist", cwd=folder, PATH=path)
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=folder / "dist").count(": OK") == 4
    return folder / "dist"


def test_the_archive(release, tmp_path):
    run("tar", "-xzf", *release.glob("*.tar.gz"), "--strip-components=1", cwd=tmp_path)
    run_the_first_example(tmp_path / "bin", tmp_path)
    assert "howdah" in run("bash", "-c", ". completions/bash/howdah && complete -p howdah", cwd=tmp_path)
    if shutil.which("systemd-analyze"):
        unit = (tmp_path / "packaging/howdah@.service").read_text().replace("/usr/local", str(tmp_path))
        (tmp_path / "howdah@.service").write_text(unit)
        verify = ["systemd-analyze", "verify", tmp_path / "howdah@up.service"]
        assert subprocess.run(verify, capture_output=True, check=True).stderr == b""


def test_the_jar_in_a_maven_project(release, tmp_path):
    (script,) = docs.lay_out(docs.section("docs/guides/recipes.md", "JUnit"), tmp_path)
    shutil.copy(*release.glob("*.jar"), tmp_path)
    assert not shutil.which("howdah")
    assert "Tests run: 2, Failures: 0, Errors: 0" in run("sh", "-ec", script, cwd=tmp_path)


def test_the_image_runs_the_three_nodes_of_the_compose_file(release, tmp_path):
    if not can_make_namespaces():
        pytest.skip("it needs root")

    def blob(descriptor):
        return tmp_path / "blobs" / descriptor["digest"].replace(":", "/")

    run("tar", "-xf", *release.glob("*.oci.tar"), cwd=tmp_path)
    manifest = json.loads(blob(json.loads((tmp_path / "index.json").read_text())["manifests"][0]).read_text())
    config = json.loads(blob(manifest["config"]).read_text())["config"]
    compose = (PROJECT / "packaging/compose.yaml").read_text()
    commands = [json.loads(line) for line in re.findall(r"entrypoint: (.*)", compose)]
    assert len(commands) == 3 and commands[0][:4] == config["Entrypoint"][:4]
    with ExitStack() as running:
        hosts = running.enter_context(hosts_at(*re.findall(r"ipv4_address: ([\d.]+)", compose)))
        for host, command in zip(hosts, commands, strict=True):
            (secrets := (root := tmp_path / host.address) / "run/secrets").mkdir(parents=True)
            run("tar", "-xzpf", blob(manifest["layers"][0]), cwd=root)
            (secrets / "secret").write_text("s" * 44)
            run("sh", "-c", f"chmod 600 secret && chown {config['User']} secret", cwd=secrets)
            inside = [*host.enter, shutil.which("chroot"), f"--userspec={config['User']}", root]
            up = running.enter_context(subprocess.Popen([*inside, "/usr/local/bin/howdah", *command[1:]]))
            running.callback(up.kill)
        until((root / "data/client-conf/env").exists)
        client = [*inside, "/usr/local/bin/howdah", "--conf", "/data/client-conf", "table"]
        token = {
            "HOWDAH_CREDENTIALS": "/data/client-conf",
            "HADOOP_TOKEN_FILE_LOCATION": "/data/client-conf/hadoop.tokens",
        }
        for words in ("create users info", "put users ada info:born 1815", "scan users"):
            printed = run(*client, *words.split(), cwd=tmp_path, **token)
        assert "1815" in printed


def test_the_wheel_in_a_new_environment(release, tmp_path):
    binaries = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    run(binaries / "pip", *PIP_INSTALL, "pytest", "hdfs", "happybase", *release.glob("*.whl"), cwd=tmp_path)
    run_the_first_example(binaries, tmp_path)

    # The environment is not active, so the fixture has to find the binary by itself.
    docs.lay_out(docs.section("docs/guides/recipes.md", "pytest"), tmp_path)
    assert "2 passed" in run(binaries / "pytest", "-q", "test_pipeline.py", cwd=tmp_path, PATH="/usr/bin:/bin")


def test_every_crate_builds_from_its_package(clone, tmp_path):
    # Cargo keeps a version that it has unpacked from a registry, and the packages' registry is named by its path.
    (PROJECT / "target/install").mkdir(parents=True, exist_ok=True)
    (target := tmp_path / uuid.uuid4().hex).symlink_to(PROJECT / "target/install")
    packages = "--workspace", "--exclude=howdah-benches", "--exclude=howdah-fuzz"
    run("cargo", "package", "--locked", *packages, cwd=clone, CARGO_TARGET_DIR=str(target))
    packed = {path.name.rsplit("-", 1)[0] for path in (PROJECT / "target/install/package").glob("*.crate")}
    assert packed == {"howdah", *(f"howdah-{folder.name}" for folder in (clone / "actors").iterdir())}

"""The ways of docs/guides/install.md, from the last commit, outside the checkout and without optimisation."""

import os
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pytest

from harness import INTEROP, PROJECT, docs
from harness.network import can_make_namespaces, two_hosts

pytestmark = pytest.mark.slow

# The builds share their dependencies.
BUILDING = {
    "CARGO_TARGET_DIR": str(PROJECT / "target/install"),
    "CARGO_PROFILE_DEV_DEBUG": "0",
    "CARGO_INCREMENTAL": "0",
}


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
    run("cargo", "install", "--locked", "--git", clone.as_uri(), "howdah", "--debug", "--root", tmp_path, cwd=tmp_path)
    run_the_first_example(tmp_path / "bin", tmp_path)


def test_the_wheel_in_a_new_environment(clone, tmp_path):
    binaries = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    pip = [binaries / "pip", "install", "--quiet", "--disable-pip-version-check"]
    run(*pip, "--constraint", INTEROP / "requirements.txt", "maturin", "pytest", "hdfs", "happybase", cwd=tmp_path)
    run(binaries / "maturin", "build", "--out", tmp_path, cwd=clone)
    run(*pip, *tmp_path.glob("howdah-*.whl"), cwd=tmp_path)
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

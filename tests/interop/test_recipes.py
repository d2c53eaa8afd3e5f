"""The recipes of docs/guides/recipes.md, as they stand there, and the Python package."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import INTEROP, PROJECT, docs
from harness.cluster import howdah_binary


def follow(heading, folder, python=sys.executable, **variables):
    (script,) = docs.lay_out(docs.section("docs/guides/recipes.md", heading), folder)
    path = os.pathsep.join([str(howdah_binary().parent), str(Path(python).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path} | variables
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, stdout=subprocess.PIPE, timeout=900)
    assert done.returncode == 0, done.stdout.decode()
    return done.stdout.decode()


def test_pytest(tmp_path):
    uninstalled = {"PYTHONPATH": str(PROJECT / "python"), "PYTEST_PLUGINS": "howdah.pytest_plugin"}
    assert "2 passed" in follow("pytest", tmp_path, **uninstalled)


@pytest.mark.slow
def test_junit(tmp_path):
    assert "Tests run: 1, Failures: 0, Errors: 0" in follow("Any Maven project", tmp_path)


@pytest.mark.slow
def test_spark(tmp_path):
    where = [INTEROP / "python", "-c", "import sys; print(sys.executable)"]
    python = subprocess.check_output(where, env=os.environ | {"INTEROP_PACKAGES": "spark"}, text=True).strip()
    assert "1000 rows" in follow("Spark", tmp_path, python, SPARK_LOCAL_IP="127.0.0.1")


@pytest.mark.slow
def test_go(tmp_path):
    assert "PASS" in follow("Go", tmp_path)


def test_rust_is_a_test_that_cargo_runs(tmp_path):
    docs.lay_out(docs.section("docs/guides/recipes.md", "Rust"), tmp_path)
    assert (tmp_path / "tests/users.rs").read_text() == (PROJECT / "tests/cluster/recipe.rs").read_text()


def test_the_package_names_the_cause_of_a_failure_and_leaves_no_files(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(PROJECT / "python")
    monkeypatch.setenv("PATH", str(howdah_binary().parent), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    import howdah

    with pytest.raises(howdah.ClusterError, match=r'dfs\.blocksize is "big"'):
        howdah.Cluster(settings={"dfs.blocksize": "big"})
    with howdah.Cluster(regionservers=0) as cluster:
        with pytest.raises(howdah.ClusterError, match="--faults"):
            cluster.fault("clear")
        with pytest.raises(howdah.ClusterError, match="no tables"):
            print(cluster.thrift)
    assert list(tmp_path.iterdir()) == []


def test_the_guides_to_snapshots_and_backups(tmp_path):
    def run(page, *headings, then):
        scripts = [script for it in headings for script in docs.lay_out(docs.section(page, it), tmp_path)]
        return "".join(scripts) + then + "\n"

    def in_a_new_cluster(script):
        environment = os.environ | {"PATH": os.pathsep.join([str(howdah_binary().parent), os.environ["PATH"]])}
        return subprocess.check_output(["howdah", "exec", "--", "sh", "-ec", script], cwd=tmp_path, env=environment)

    snapshots, backups = "docs/guides/snapshots.md", "docs/guides/backups.md"
    show = "howdah fs cat /{0}reports/hello.txt; howdah table get {1}users ada | cut -f4"
    script = run(snapshots, "Undo a mistake in a directory", "Undo a mistake in a table", then="")
    script += run(backups, "Back up", "Bring back one path or table", then=show.format("old-", "old_"))
    assert in_a_new_cluster(script).endswith(b"hello\n1815\n")
    assert in_a_new_cluster(run(backups, "Restore a cluster", then=show.format("", ""))).endswith(b"hello\n1815\n")

"""Shows that the checks can fail: plants one bug at a time in a copy of the source, and expects its check to object."""

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
HOME = PROJECT / "target/planted"
SIMULATION = "run --profile checked --example simulation -- --count 32"
# Of a test, and of a seed. A build that fails says neither.
OBJECTIONS = ("test result: FAILED", "seed ")


@dataclass
class Bug:
    file: str
    sound: str
    faulty: str
    check: str
    """Cargo's arguments."""


BUGS = {
    "acknowledgement-before-sync": Bug(
        "actors/regionserver/src/wal/writer.rs",
        "Persistence::Synced => self.sync()",
        "Persistence::Synced => self.flush()",
        SIMULATION,
    ),
    "report-not-put-back": Bug(
        "actors/datanode/src/ibr/pending.rs",
        "std::mem::replace(&mut self.waiting, report.changes).0",
        "std::mem::take(&mut self.waiting).0",
        SIMULATION,
    ),
    "old-report-over-newer": Bug(
        "actors/datanode/src/ibr/pending.rs",
        "std::mem::replace(&mut self.waiting, report.changes).0",
        "report.changes.0",
        SIMULATION,
    ),
    "reopened-block-keeps-its-replicas": Bug(
        "actors/namenode/src/block_manager/mod.rs",
        "self.replicas.uncount_all(block, former);",
        "let _ = former;",
        SIMULATION,
    ),
    "one-replica-too-many-in-excess": Bug(
        "actors/namenode/src/block_manager/excess.rs",
        "view.namespace.replication(block)..in_service",
        "view.namespace.replication(block)..=in_service",
        SIMULATION,
    ),
    "no-log-fencing": Bug(
        "actors/master/src/work.rs",
        "logs.iter().map(|log| self.fs.recover(&log.path))",
        "logs.iter().take(0).map(|log| self.fs.recover(&log.path))",
        SIMULATION,
    ),
    "compaction-ignores-read-points": Bug(
        "actors/regionserver/src/region/contents.rs",
        "file.seen.end = at;",
        "file.seen.end = file.seen.start;",
        SIMULATION,
    ),
    "batch-skipped-on-retry": Bug(
        "actors/regionserver/src/service/scan/table.rs",
        "Ok(!std::mem::take(&mut calls.was_renewed))",
        "Ok(false)",
        SIMULATION,
    ),
    "crashed-region-counts-as-closed": Bug(
        "actors/master/src/region_state.rs",
        "if self.server().is_some() => Offline",
        "if self.server().is_some() => Closed",
        SIMULATION,
    ),
    "flush-claims-later-writes": Bug(
        "actors/regionserver/src/region/contents.rs",
        "self.flushed_through = through;",
        "self.flushed_through = at;",
        SIMULATION,
    ),
}


def copy_source() -> Path:
    copy = HOME / "source"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(PROJECT, copy, ignore=shutil.ignore_patterns("target", ".git"))
    # Cargo goes by times, and may have built these with a bug.
    for bug in BUGS.values():
        (copy / bug.file).touch()
    return copy


def objections(bug: Bug, source: Path) -> list[str]:
    file = source / bug.file
    text = file.read_text()
    if text.count(bug.sound) != 1:
        sys.exit(f"{bug.file} does not have {bug.sound!r} once")
    file.write_text(text.replace(bug.sound, bug.faulty))
    environment = {**os.environ, "CARGO_TARGET_DIR": str(HOME)}
    run = subprocess.run(["cargo", *bug.check.split()], cwd=source, env=environment, capture_output=True, text=True)
    file.write_text(text)
    lines = run.stdout.splitlines()
    if run.returncode and not any(line.startswith(OBJECTIONS) for line in lines):
        sys.exit(run.stderr)
    return [line for line in lines if line.startswith("seed ") or line.endswith("... FAILED")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bugs", nargs="+", choices=BUGS, default=list(BUGS))
    names, source, missed = parser.parse_args().bugs, copy_source(), []
    for name in names:
        found = objections(BUGS[name], source)
        print(f"{name}: {len(found)} objections from `cargo {BUGS[name].check}`", *found[:1], sep="\n  ", flush=True)
        missed += [] if found else [name]
    if missed:
        sys.exit(f"not caught: {', '.join(missed)}")


if __name__ == "__main__":
    main()

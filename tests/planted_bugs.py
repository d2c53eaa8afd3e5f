"""Shows that the simulation can fail: plants bugs in a copy of the source, and expects some seed to object to each.

One build holds all the bugs, and the variable PLANTED_BUG switches one on.
"""

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
HOME = PROJECT / "target/planted"
SIMULATION = HOME / "debug/examples/simulation"
SEEDS = 32


@dataclass
class Bug:
    file: str
    sound: str
    planted: str
    """What takes the place of the sound text, which is SOUND here. BUG is true when the bug is on."""
    also: "Bug | None" = None
    """A second guard that would hide it."""


BUGS = {
    "acknowledgement-before-sync": Bug(
        "actors/regionserver/src/wal/writer.rs",
        "Persistence::Synced => self.sync()",
        "Persistence::Synced if BUG => self.flush().await, SOUND",
    ),
    "report-not-put-back": Bug(
        "actors/datanode/src/ibr/pending.rs",
        "std::mem::replace(&mut self.waiting, report.changes).0",
        "(if BUG { std::mem::take(&mut self.waiting).0 } else { SOUND })",
    ),
    "old-report-over-newer": Bug(
        "actors/datanode/src/ibr/pending.rs",
        "std::mem::replace(&mut self.waiting, report.changes).0",
        "(if BUG { report.changes.0 } else { SOUND })",
    ),
    "reopened-block-keeps-its-replicas": Bug(
        "actors/namenode/src/block_manager/mod.rs",
        "self.replicas.uncount_all(block, former);",
        "if !BUG { SOUND }",
    ),
    "one-replica-too-many-in-excess": Bug(
        "actors/namenode/src/block_manager/excess.rs",
        "view.namespace.replication(block)..in_service",
        "SOUND + usize::from(BUG)",
    ),
    "no-log-fencing": Bug(
        "actors/master/src/work.rs",
        "try_join_all(logs.iter()",
        "SOUND.filter(|_| !BUG)",
    ),
    "compaction-ignores-read-points": Bug(
        "actors/regionserver/src/region/contents.rs",
        "file.seen.end = at;",
        "file.seen.end = if BUG { file.seen.start } else { at };",
    ),
    "replication-ignores-barriers": Bug(
        "actors/regionserver/src/region/actor.rs",
        "self.barrier",
        "if BUG { 0 } else { SOUND }",
    ),
    "batch-skipped-on-retry": Bug(
        "actors/regionserver/src/service/scan/table.rs",
        "!std::mem::take(&mut calls.was_renewed)",
        "!BUG && SOUND",
    ),
    "crashed-region-counts-as-closed": Bug(
        "actors/master/src/region_state.rs",
        "if self.server().is_some() => Offline",
        "if self.server().is_some() => if BUG { Closed } else { Offline }",
    ),
    "flush-claims-later-writes": Bug(
        "actors/regionserver/src/region/contents.rs",
        "self.flushed_through = through;",
        "self.flushed_through = if BUG { at } else { through };",
    ),
    "answer-before-commit": Bug(
        "actors/namenode/src/actor/mod.rs",
        "(R::KIND.needs_leader() ||",
        "!(BUG && R::KIND.is_change()) && SOUND",
    ),
    "read-on-a-deposed-leader": Bug(
        "actors/namenode/src/actor/leading.rs",
        "!self.config.group.has_peers() && self.leadership",
        "(BUG || !self.config.group.has_peers()) && self.leadership",
        also=Bug("actors/namenode/src/group/mod.rs", "true => self.is_only_voter() ||", "SOUND BUG ||"),
    ),
    "deletion-by-a-deposed-leader": Bug(
        "actors/namenode/src/actor/mod.rs",
        "R::KIND == Kind::Heartbeat",
        "!BUG && SOUND",
    ),
}


def build_with_bugs() -> None:
    source = HOME / "source"
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(PROJECT, source, ignore=shutil.ignore_patterns("target", ".git"))
    for name, bug in [(name, part) for name, it in BUGS.items() for part in (it, it.also) if part]:
        text = (source / bug.file).read_text()
        if text.count(bug.sound) != 1:
            sys.exit(f"{bug.file} does not have {bug.sound!r} once")
        switch = f'std::env::var("PLANTED_BUG").is_ok_and(|name| name == "{name}")'
        planted = bug.planted.replace("BUG", switch).replace("SOUND", bug.sound)
        (source / bug.file).write_text(text.replace(bug.sound, planted))
    subprocess.run(["cargo", "build", "--example", "simulation", "--target-dir", HOME], cwd=source, check=True)


def objection(seed: int, bug: str = "") -> str | None:
    command = [str(SIMULATION), "--first", str(seed), "--count", "1"]
    run = subprocess.run(command, env=os.environ | {"PLANTED_BUG": bug}, capture_output=True, text=True)
    return (run.stdout or run.stderr).partition("\n")[0] if run.returncode else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bugs", nargs="+", choices=BUGS, default=list(BUGS))
    names = parser.parse_args().bugs
    build_with_bugs()
    caught: dict[str, int] = {}
    for name in names:
        for seed in range(SEEDS):
            if found := objection(seed, name):
                print(f"{name}\n  {found}", flush=True)
                caught[name] = seed
                break
    for seed in sorted(set(caught.values())):
        if found := objection(seed):
            sys.exit(f"a seed objects with no bug too: {found}")
    if missed := [name for name in names if name not in caught]:
        sys.exit(f"not caught in {SEEDS} seeds: {', '.join(missed)}")


if __name__ == "__main__":
    main()

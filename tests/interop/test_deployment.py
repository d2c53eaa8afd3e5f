"""Every block of docs/guides/deployment.md, as it stands there, on five machines."""

import shutil

import pytest

from harness import docs
from harness.machines import Machine
from harness.network import can_make_namespaces, hosts_at

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not can_make_namespaces(), reason="network namespaces need root and iproute2"),
]


class Site:
    def __init__(self, machines, folder):
        self.machines = machines
        self.folder = folder
        self.in_service = ["10.0.0.1", "10.0.0.2", "10.0.0.3"]
        self.profile = ""

    def blocks(self, heading):
        return docs.lay_out(docs.section("docs/guides/deployment.md", heading), self.folder)

    def follow(self, *blocks):
        for block in blocks:
            match block.splitlines()[0].split()[1:]:
                case ["In", "every", "shell"]:
                    self.profile = block
                case ["On", "any", "machine"]:
                    self.run(block)
                case ["On", "every" | "each", "machine", *_]:
                    for address in self.in_service:
                        self.run(block, address)
                case ["On", address]:
                    self.run(block, address)
                case _:
                    pytest.fail(f"this block does not say where it runs:\n{block}")

    def run(self, script, address="10.0.0.2"):
        return self.machines[address].run(self.profile + script)

    def contents(self):
        return self.run(
            "howdah fs stat '%n %b %a %Y' '/reports/*'; howdah fs cat '/reports/*'; howdah table scan users"
        )


@pytest.fixture
def site(tmp_path):
    with hosts_at(*(f"10.0.0.{number}" for number in range(1, 6))) as hosts:
        site = Site({host.address: Machine(host, tmp_path / host.address) for host in hosts}, tmp_path)
        try:
            site.follow(*site.blocks("The secret"))
            first, *others = (machine.root / "etc" for machine in site.machines.values())
            for folder in others:
                shutil.copytree(first, folder)
            site.follow(*site.blocks("Three machines"))
            site.run("seq 200000 | howdah fs put -D dfs.blocksize=1m - /reports/numbers")
            yield site
        finally:
            for machine in site.machines.values():
                machine.switch_off()
            for log in sorted(tmp_path.glob("*/*.log")):
                print(f"--- {log.relative_to(tmp_path)}\n{log.read_text()[-1500:]}")


def test_machines_come_and_go_and_are_upgraded(site):
    before = site.contents()
    assert "hello" in before and "1815" in before
    site.follow(*site.blocks("Add a machine"), *site.blocks("Retire a machine"))
    site.follow(*site.blocks("Replace one of the three"))
    site.in_service[2] = "10.0.0.5"
    assert site.contents() == before

    site.follow(*site.blocks("Upgrade"))
    site.machines["10.0.0.1"].switch_off()
    site.run("howdah table put users bob info:born 1900; howdah table delete users bob")
    assert site.contents() == before


def test_files_and_tables_come_back_from_one_machine(site):
    before = site.contents()
    site.run("until howdah admin namenodes && howdah admin report; do sleep 1; done; sleep 1")
    for address in site.in_service[1:]:
        site.machines[address].switch_off()
        shutil.rmtree(site.machines[address].root / "var/lib/howdah")
    site.follow(*site.blocks("Come back from two lost machines"), *site.blocks("Three machines")[:2])
    assert site.contents() == before


def test_a_lost_cluster_comes_back_from_its_backup_and_outlives_a_machine(site):
    before = site.contents()
    site.follow(*site.blocks("Back up"))
    for address in site.in_service:
        site.machines[address].switch_off()
        shutil.rmtree(site.machines[address].root / "var/lib/howdah")
    site.follow(*site.blocks("Three machines")[:3], *site.blocks("Restore"))
    assert site.contents() == before

    site.machines["10.0.0.3"].switch_off()
    assert site.contents() == before
    site.run("howdah table put users bob info:born 1900; echo more | howdah fs put - /more")

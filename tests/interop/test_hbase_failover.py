"""Three RegionServer processes under load, while they and the Master are killed, paused and restarted."""

import signal
import time

import pytest


class Load:
    def __init__(self, process):
        self.process = process

    def ask(self, word):
        print(word, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"the load failed, or was stuck, at {word!r}"
        return answer.split()

    def regions_of(self, server):
        return self.ask("owners").count(server.endpoints["regionserver"].rpartition(":")[2])

    def wait_until(self, holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline, self.ask("owners")
            time.sleep(0.2)
        self.ask("progress")


@pytest.mark.parametrize("storage", ["howdah", pytest.param("apache", marks=pytest.mark.slow)])
@pytest.mark.long
def test_no_acknowledged_write_is_lost_and_counters_count_exactly(nodes, java, storage):
    # Small memstores, so that flushes and compactions are under way too.
    nodes.settings |= {"hbase.hregion.memstore.flush.size": 200_000, "dfs.replication": 1}
    nodes.add("namenode", storage)
    nodes.add("datanode", storage)
    nodes.add_hbase(3, "howdah")
    (master,), (killed, paused, stopped) = nodes.all("master"), nodes.all("regionserver")

    with java.start("TableLoad", f"zookeeper={nodes.zookeeper}", timeout=600) as process:
        load = Load(process)
        load.wait_until(lambda: load.regions_of(killed) == 3)

        began = time.monotonic()
        killed.kill()
        load.ask("touch")
        print(f"every region served again {time.monotonic() - began:.1f} s after kill -9")
        killed.endpoints.clear()  # It comes back on other ports.
        killed.start()
        load.wait_until(lambda: load.regions_of(killed) == 3)

        # First for longer than its lease and a client's patience, then until it has been replaced.
        for wait in (lambda: time.sleep(4), lambda: load.wait_until(lambda: load.regions_of(paused) == 0)):
            paused.signal(signal.SIGSTOP)
            wait()
            paused.signal(signal.SIGCONT)
            load.wait_until(lambda: load.regions_of(paused) == 3)

        master.kill()
        time.sleep(4)  # Longer than a lease.
        load.ask("progress")
        load.ask("newcomer")
        killed.kill()
        master.start()
        load.ask("progress")

        assert stopped.stop() == 0
        assert load.regions_of(paused) == 9
        load.ask("progress")
        rows, increments = map(int, load.ask("verify"))
        print(f"{rows} rows and {increments} increments")
        assert min(rows, increments) >= 9 * 20 * 8

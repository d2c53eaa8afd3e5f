"""What token mode costs, beside Apache under Kerberos with the same encryption."""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import report
from clients import GENERATOR, STOCK, Round, drive
from harness.cluster import Cluster, Howdah
from harness.kerberized import KerberizedApache
from harness.secured import Secured, User
from scenarios import RETRY_AT_ONCE
from systems import APACHE_SETTINGS, FLUSH, howdah_settings, settle

APACHE, OPEN, TOKEN = "Apache, Kerberos", "Howdah, `none`", "Howdah, `token`"
CHANGES, MIXES = "mkdirs create rename delete", "ycsb-c ycsb-a"
FILES = [
    Round(CHANGES, "--files 10000", label=None),
    Round(CHANGES, "--files 10000"),
    *(Round("small-files stat list", f"--files 500 --seconds 2 {RETRY_AT_ONCE}", label) for label in (None, "")),
    *(Round("write read", "--files 100 --mebibytes 512 --seconds 2", label) for label in (None, "")),
]
ROWS = [
    Round(f"load {MIXES}", "--rows 50000 --seconds 4", label=None),
    Round(f"load first-scan scan {MIXES}", "--rows 200000 --seconds 4"),
]
PRIVACY = {"hadoop.rpc.protection": "privacy", "dfs.encrypt.data.transfer": "true"}


def hbase_tls(home: Path) -> dict[str, object]:
    """Settings for Apache's servers and clients, which all trust one self-signed certificate."""
    password = "benchmark"
    for order in (
        "-genkeypair -keystore keystore.p12 -keyalg EC -dname CN=localhost -ext san=dns:localhost,ip:127.0.0.1",
        "-exportcert -keystore keystore.p12 -file certificate",
        "-importcert -keystore truststore.p12 -file certificate -noprompt",
    ):
        subprocess.run(["keytool", *order.split(), "-storepass", password], cwd=home, check=True, capture_output=True)
    settings: dict[str, object] = {f"hbase.{side}.netty.tls.enabled": "true" for side in ("client", "server")}
    for kind in "keystore", "truststore":
        settings[f"hbase.rpc.tls.{kind}.location"] = home / f"{kind}.p12"
        settings[f"hbase.rpc.tls.{kind}.password"] = password
    # TLS encrypts already, so SASL need not.
    return settings | {"hbase.rpc.protection": "authentication"}


@contextmanager
def started(system: str, home: Path, regionservers: int) -> Iterator[tuple[Cluster, User]]:
    if system == APACHE:
        with (
            Secured(home / "realm", "kerberos", regionservers=0, settings=PRIVACY) as realm,
            KerberizedApache(home / "apache", realm, regionservers, APACHE_SETTINGS | hbase_tls(home)) as apache,
        ):
            yield apache, apache.superuser
    else:
        flags = ["--auth", "token" if system == TOKEN else "none"]
        with Howdah(home, regionservers=regionservers, settings=howdah_settings(FLUSH), flags=flags) as howdah:
            yield howdah, User(Path(howdah.endpoints["conf"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    rates: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(parser.parse_args().runs):
        for regionservers, rounds in enumerate((FILES, ROWS)):
            for system in APACHE, OPEN, TOKEN:
                settle()
                with (
                    tempfile.TemporaryDirectory(prefix="bench-") as home,
                    started(system, Path(home), regionservers) as (cluster, user),
                ):
                    # Howdah's client has no TLS for HBase, so it cannot come to Apache with the same protection.
                    for client in [STOCK] if system == APACHE else [STOCK, GENERATOR]:
                        for work, figure in drive(cluster, client, rounds, user).items():
                            rates[client, work][system].append(figure.rate)
    for client, systems in {STOCK: [APACHE, OPEN, TOKEN], GENERATOR: [OPEN, TOKEN]}.items():
        works = {work: row for (by, work), row in rates.items() if by == client}
        rows = [[work, *(report.spread(row[system]) for system in systems)] for work, row in works.items()]
        print(report.table([report.CLIENTS[client], *systems], rows))


if __name__ == "__main__":
    main()

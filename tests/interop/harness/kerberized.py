"""Apache's servers under Kerberos, in the realm of a temporary Howdah cluster."""

import shlex
import subprocess
import xml.etree.ElementTree as xml
from pathlib import Path

from harness.apache import Apache, write_site
from harness.cluster import Settings
from harness.secured import Secured, User

ACCESS_CONTROLLER = "org.apache.hadoop.hbase.security.access.AccessController"
OF_SERVERS = {
    # Otherwise a DataNode needs a privileged port, or a key store for HTTPS.
    "ignore.secure.ports.for.testing": "true",
    "hbase.wal.provider": "filesystem",
    "hbase.coprocessor.master.classes": ACCESS_CONTROLLER,
    "hbase.coprocessor.regionserver.classes": ACCESS_CONTROLLER,
    "hbase.coprocessor.region.classes": f"org.apache.hadoop.hbase.security.token.TokenProvider,{ACCESS_CONTROLLER}",
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "25",
}
OF_THE_REALM = ("KRB5_CONFIG", "KRB5_KDC_PROFILE", "KRB5CCNAME", "JAVA_TOOL_OPTIONS", "HOWDAH_AUTH")
SECURITY_WORDS = ("security", "protection", "kerberos", "keytab", "encrypt", "token")


class KerberizedApache(Apache):
    """With the principals, the keytab and the protections of `model`. Its clients get `settings` too."""

    def __init__(self, home: Path, model: Secured, regionservers: int = 1, settings: Settings | None = None):
        sites = (xml.parse(model.superuser.directory / f"{part}-site.xml") for part in ("core", "hdfs", "hbase"))
        given: Settings = {it.findtext("name", ""): it.findtext("value") for site in sites for it in site.getroot()}
        self.security = {key: value for key, value in given.items() if any(word in key for word in SECURITY_WORDS)}
        self.security.update(settings or {})
        self.variables = {name: model.superuser.variable(name) for name in OF_THE_REALM}
        super().__init__(home, regionservers=regionservers, settings=self.security | OF_SERVERS)

    def spawn(self, name: str, command: list[str]) -> subprocess.Popen[bytes]:
        return super().spawn(name, ["env", *(f"{key}={value}" for key, value in self.variables.items()), *command])

    def start(self) -> None:
        super().start()
        folder = self.home / "clients"
        folder.mkdir()
        places = {"fs.defaultFS": self.hdfs, "hbase.zookeeper.quorum": self.endpoints.get("zookeeper", "")}
        places["hbase.masters"] = self.endpoints.get("hbase", "")
        for part in ("core", "hdfs", "hbase"):
            write_site(folder / f"{part}-site.xml", self.security | places)
        variables = self.variables | {f"HOWDAH_{key.upper()}": value for key, value in self.endpoints.items()}
        (folder / "env").write_text("".join(f"export {key}={shlex.quote(it)}\n" for key, it in variables.items()))
        self.superuser = User(folder)

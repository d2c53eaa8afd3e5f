"""Site files mean to Howdah what they mean to Hadoop."""

import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from harness.cluster import howdah_binary
from harness.jvm import jars

JARS = {"core": "hadoop-common-*[0-9].jar", "hdfs": "hadoop-hdfs-[0-9]*[0-9].jar", "hbase": "hbase-common-*.jar"}
FILES = {
    "core-site.xml": """<?xml version="1.0"?>
        <!DOCTYPE configuration [<!ENTITY town "Rome &amp; Oslo">]>
        <configuration xmlns:xi="http://www.w3.org/2001/XInclude">
          <property><name>entity</name><value>&town;</value></property>
          <property><name> cut </name><value>a<!-- b --><![CDATA[<c>]]></value></property>
          <property name="short" value="form" final="true"/>
          <property name="nothing" value=""/>
          <property><name>loosely.final</name><value>first</value><final> true </final></property>
          <property><name>kept</name><value>first</value></property>
          <property><name>user.name</name><value>nobody at all</value></property>
          <property><name>dfs.umaskmode</name><value>027</value></property>
          <xi:include href="more/one.xml"><xi:fallback><property name="cut" value="no"/></xi:fallback></xi:include>
          <xi:include href="absent.xml"><xi:fallback><property name="fallen" value="back"/></xi:fallback></xi:include>
          <configuration><property><name>nested</name><value>too</value></property></configuration>
          <property/>
        </configuration>""",
    "more/one.xml": '<configuration><include href="more/two.xml"/></configuration>',
    "more/two.xml": "<property><name>included</name><value>twice</value></property>",
    "hdfs-site.xml": """<configuration>
          <property><name>short</name><value>second</value></property>
          <property><name>loosely.final</name><value>second</value></property>
          <property><name>kept</name><value></value></property>
          <property><name>dfs.blocksize</name><value>2m</value></property>
          <property><name>dfs.block.size</name><value>4m</value><final>true</final></property>
          <property><name>dfs.blocksize</name><value>8m</value></property>
          <property><name>by.old.name</name><value>${dfs.block.size}${nothing}</value></property>
          <property><name>by.rule</name><value>${dfs.data.dir} ${dfs.name.dir} ${fs.checkpoint.dir}</value></property>
        </configuration>""",
    "hbase-site.xml": """<configuration>
          <property><name>shell</name><value>${env.UNSET:-${hbase.rootdir}} ${env.UNSET-${kept}}</value></property>
          <property><name>unbound</name><value>${unset}/x</value></property>
          <property><name>ports</name><value>${hbase.master.port} ${hbase.regionserver.port}
            ${hbase.zookeeper.property.clientPort}</value></property>
          <property><name>sizes</name><value>${dfs.replication} ${hbase.hregion.max.filesize}
            ${hbase.hregion.memstore.flush.size}</value></property>
        </configuration>""",
}
KEYS = """entity cut short loosely.final kept fs.permissions.umask-mode fallen nested included dfs.blocksize by.old.name
    by.rule shell unbound ports sizes""".split()  # noqa: SIM905


def test_values_are_those_of_javas_configuration(java, tmp_path):
    conf, copy = tmp_path / "conf", tmp_path / "copy"
    (conf / "more").mkdir(parents=True)
    for name, text in FILES.items():
        (conf / name).write_text(text)
    script = f'cp -r "$HADOOP_CONF_DIR" {copy}'
    line = [howdah_binary(), "exec", "--conf", conf, "--regionservers", "0", "--", "sh", "-c", script]
    # Java's temporary directory does not follow the variable.
    subprocess.run(line, check=True, env=os.environ | {"TMPDIR": "/tmp"})
    properties = [each for path in copy.glob("*.xml") for each in ElementTree.parse(path).iter("property")]
    ours = {each.findtext("name"): each.findtext("value") for each in properties}
    assert "".join(f"{ours[key]}\n" for key in KEYS) == java.run("SiteFiles", conf, *KEYS)


def test_apaches_default_files_start_it_on_loopback(start_howdah, java, tmp_path):
    for part, pattern in JARS.items():
        [jar] = Path(jars()).parent.glob(pattern)
        (tmp_path / f"{part}-site.xml").write_bytes(ZipFile(jar).read(f"{part}-default.xml"))
    settings = {"hadoop.tmp.dir": tmp_path / "scratch", "fs.protected.directories": "/kept"}
    cluster = start_howdah(settings=settings, flags=["--conf", str(tmp_path)])
    assert all("127.0.0.1:" in address for key, address in cluster.endpoints.items() if key != "conf")
    assert (tmp_path / "scratch/dfs/name/namenode").is_dir()

    def howdah(*words):
        return subprocess.run([howdah_binary(), "--conf", tmp_path, *words], check=True, capture_output=True).stdout

    howdah("fs", "--fs", cluster.hdfs, "mkdir", "-p", "/kept/child")
    tables = ["table", "-D", f"hbase.zookeeper.quorum={cluster.zookeeper}"]
    howdah(*tables, "create", "t", "f")
    howdah(*tables, "put", "t", "r", "f:q", "v")
    assert howdah(*tables, "count", "t") == b"1\n"
    refused = java.attempt("org.apache.hadoop.fs.FsShell", "-fs", cluster.hdfs, "-rm", "-r", "/kept")
    assert b"Cannot delete/rename non-empty protected directory /kept" in refused.stderr

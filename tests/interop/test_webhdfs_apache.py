"""WebHDFS beside Apache's: the same requests get the same answers, and Hadoop's contract tests pass."""

import re

import pytest
import requests

from harness import INTEROP
from harness.jvm import Programs
from harness.shells import SUPERUSER

pytestmark = pytest.mark.slow

# A line that starts with `USER>` is sent as that user. Whatever carries data carries the same bytes.
REQUESTS = """
PUT /t/dir MKDIRS&permission=1750
PUT /t/file CREATE&blocksize=1048576&replication=1&permission=640
PUT /t/file CREATE
PUT /t/dir CREATE&overwrite=true
PUT /t/file/below CREATE
PUT /t/file MKDIRS
PUT /t/no/parent CREATE&createparent=false
PUT /t/small CREATE&blocksize=512
PUT /t/a:b MKDIRS
PUT /t/one CREATE&blocksize=1048576&replication=1
PUT /t/one CREATE&blocksize=1048576&replication=1&createflag=create,overwrite
PUT /t/two CREATE&blocksize=1048576&replication=1
POST /t/file APPEND
POST /t/none APPEND
POST /t/dir APPEND
GET /t/file OPEN&offset=1048570&length=20
GET /t/file OPEN&offset=2999990&length=999
GET /t/file OPEN&offset=3000000
GET /t/file OPEN&offset=-1
GET /t/file OPEN&length=0
GET /t/none OPEN
GET /t/dir OPEN
GET /t/file GETFILECHECKSUM
GET /t/none GETFILECHECKSUM
GET /t/file GETFILESTATUS
GET /t/dir/ getfilestatus
GET /t/file GETFILELINKSTATUS
GET /t/none GETFILESTATUS
GET /t LISTSTATUS
GET /t/file LISTSTATUS
GET /t/dir LISTSTATUS
GET /t/none LISTSTATUS
GET /t LISTSTATUS_BATCH&startafter=file
GET /t/file GETFILEBLOCKLOCATIONS&offset=1048576&length=1
GET /t/file GET_BLOCK_LOCATIONS
GET /t/dir GETFILEBLOCKLOCATIONS
PUT /t SETQUOTA&namespacequota=100
PUT /t/file SETQUOTA&namespacequota=100
GET /t GETQUOTAUSAGE
GET /t GETCONTENTSUMMARY
GET /t/none GETCONTENTSUMMARY
POST /t/one CONCAT&sources=/t/two
POST /t/one CONCAT&sources=/t/two
POST /t/one CONCAT
POST /t/one TRUNCATE&newlength=1048576
POST /t/one TRUNCATE&newlength=1048577
POST /t/one TRUNCATE
PUT /t/one RENAME&destination=/t/file
PUT /t/one RENAME&destination=/t/dir
PUT /t/dir/one RENAME&destination=/t/file&renameoptions=NONE
PUT /t/dir/one RENAME&destination=/t/a%2Bb+c&renameoptions=OVERWRITE
PUT /t/none RENAME&destination=/t/other
PUT /t/file RENAME&destination=relative
PUT /t/file SETREPLICATION&replication=2
PUT /t/dir SETREPLICATION&replication=2
PUT /t/file SETREPLICATION&replication=0
PUT /t/file SETOWNER&owner=ada
PUT /t/file SETOWNER
PUT /t/file SETPERMISSION&permission=600
PUT /t/file SETPERMISSION&permission=888
PUT /t/file SETTIMES&modificationtime=1000
bob> GET /t/file OPEN
bob> GET /t/file CHECKACCESS&fsaction=r--
bob> PUT /t/mine CREATE
bob> DELETE /t/file DELETE
PUT /t/file MODIFYACLENTRIES&aclspec=user:bob:r--
bob> GET /t/file CHECKACCESS&fsaction=r--
GET /t/file CHECKACCESS&fsaction=read
PUT /t/file MODIFYACLENTRIES&aclspec=default:user:bob:r--
PUT /t/dir SETACL&aclspec=user::rwx,group::r-x,other::---,default:user:eve:rwx
PUT /t/dir/heir CREATE&replication=1&permission=600&unmaskedpermission=666
PUT /t/dir/below MKDIRS
GET /t/dir GETACLSTATUS
GET /t/dir/heir GETACLSTATUS
GET /t/dir/below GETACLSTATUS
PUT /t/dir REMOVEACLENTRIES&aclspec=default:user:eve:
PUT /t/dir/below REMOVEDEFAULTACL
PUT /t/dir/heir REMOVEACL
PUT /t/dir SETACL
GET /t/dir LISTSTATUS
PUT /t/file SETXATTR&xattr.name=user.a&xattr.value=0x00ff&flag=CREATE
PUT /t/file SETXATTR&xattr.name=user.a&xattr.value=again&flag=CREATE
PUT /t/file SETXATTR&xattr.name=user.b&xattr.value=%22t%C3%A9xt%22&flag=CREATE,REPLACE
PUT /t/file SETXATTR&xattr.name=user.c&flag=CREATE
PUT /t/file SETXATTR&xattr.name=nonsense&flag=CREATE
GET /t/file GETXATTRS&encoding=hex
GET /t/file GETXATTRS&xattr.name=user.b&xattr.name=user.a&encoding=base64
GET /t/file GETXATTRS&xattr.name=user.b&encoding=text
GET /t/file GETXATTRS&xattr.name=user.none&encoding=text
PUT /t/file REMOVEXATTR&xattr.name=user.a
PUT /t/file REMOVEXATTR&xattr.name=user.a
GET /t/file LISTXATTRS
ada> GET / GETHOMEDIRECTORY
ada> GET /t/file GETTRASHROOT
ada> GET /none/below GETTRASHROOT
GET /t/file GETTRASHROOT
GET / GETSERVERDEFAULTS
GET / GETSTATUS
GET / GETDELEGATIONTOKEN
GET / NONSENSE
GET / MKDIRS
GET /t LISTSTATUS
DELETE /t DELETE
DELETE /t DELETE&recursive=True
DELETE /t DELETE
"""

DATA = bytes(range(250)) * 6000
# What differs between two runs, of which only the type is compared.
FLEETING = {"accessTime", "modificationTime", "fileId", "blockId", "generationStamp", "message", "used", "remaining"}
FLEETING |= {"dfsUsed", "blockPoolUsed", "lastUpdate", "xceiverCount"}
# What Apache tells of things that Howdah does not have.
LEFT_OUT = re.compile(
    "snapshot.*|ecPolicy|cache(Capacity|Used)|.*Monotonic|lastBlockReportTime|infoSecurePort|default.*"
)


def lasting(fields):
    kept = {key: value for key, value in fields.items() if not LEFT_OUT.fullmatch(key)}
    return {key: type(value) if key in FLEETING else value for key, value in kept.items()}


def answers(http):
    for line in REQUESTS.strip().splitlines():
        *user, method, path, query = line.split()
        url = f"{http}/webhdfs/v1{path}?user.name={user[0][:-1] if user else SUPERUSER}&op={query}"
        reply = requests.request(method, url, allow_redirects=False)
        if reply.is_redirect:
            # Apache's DataNodes hang up on the body of a request that they refuse.
            data = None if method == "GET" or expects_refusal(line) else DATA
            reply = requests.request(method, reply.headers["Location"], data=data)
        is_json = reply.content and "json" in reply.headers.get("Content-Type", "")
        yield line, reply.status_code, reply.json(object_hook=lasting) if is_json else reply.content


def expects_refusal(line):
    return "replication=1" not in line and line != "POST /t/file APPEND"


def test_a_gateway_before_apaches_namenode_answers_as_that_does(nodes):
    namenode = nodes.add("namenode", "apache")
    nodes.add("datanode", "apache")
    gateway = nodes.add("gateway", "howdah")
    pairs = zip(list(answers(gateway.endpoints["http"])), answers(namenode.endpoints["http"]), strict=True)
    assert not (found := "\n".join(f"{ours}\n{apaches}" for ours, apaches in pairs if ours != apaches)), found


def test_every_contract_test_that_passes_on_apaches_webhdfs_passes(start_howdah, nodes, tmp_path, monkeypatch):
    def unpassed(http):
        url = http.replace("http", "webhdfs")
        report = contract.run("org.apache.hadoop.fs.contract.hdfs.HDFSContract", url, timeout=1800)
        assert int(report.splitlines()[-1].split()[0]) > 100, report
        return dict(re.findall(r"^(?:FAILED|skipped) (.*?\)): (.*)", report, re.MULTILINE))

    # The suites leave files in the working directory.
    monkeypatch.chdir(tmp_path)
    contract, settings = Programs(INTEROP / "contract"), {"dfs.namenode.fs-limits.min-block-size": 0}
    ours = unpassed(start_howdah(regionservers=0, settings=settings).http)
    namenode = nodes.add("namenode", "apache", settings=settings)
    nodes.add("datanode", "apache")
    apaches = unpassed(namenode.endpoints["http"])
    assert {test: cause for test, cause in ours.items() if test not in apaches} == {}

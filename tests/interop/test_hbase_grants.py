"""Grants, through the stock AccessControlClient and `howdah table`."""

import subprocess
import time
from contextlib import contextmanager

import pytest

from harness.cluster import howdah_binary
from harness.kerberized import KerberizedApache
from harness.secured import Secured
from harness.session import eventually

ALL = "f:a f:b g:a"
# Where ada is granted which actions, and then the outcomes of her calls.
CASES = [
    ("t", "X", {"get t": "denied", "scan t": "denied", "put t f a": "denied", "list": "[t]"}),
    ("", "R", {"get t": ALL, "put t f a": "denied", "describe t": "denied", "namespace n": "denied"}),
    ("", "A", {"get t": "denied", "describe t": "2", "namespace n": "done"}),
    ("@default", "RW", {"scan t": ALL, "delete t": "done", "create u": "denied"}),
    ("t", "C", {"flush t": "done", "describe t": "2", "grant t ada R": "denied", "permissions t": "denied"}),
    ("t", "A", {"grant t f bob R": "done", "revoke t f bob R": "done", "grant bob R": "denied"}),
    ("t f", "R", {"get t": "f:a f:b", "scan t": "f:a f:b", "may-read t f a": "true", "may-read t g a": "false"}),
    ("t f", "W", {"put t f a": "done", "put t g a": "denied", "delete t f": "done", "delete t": "denied"}),
    ("t f a", "R", {"get t": "f:a", "scan t": "f:a", "list": "[t]", "flush t": "denied"}),
    ("t f a", "W", {"increment t f a": "done", "check-and-put t f a": "denied", "delete t f": "denied"}),
    ("t f a", "RW", {"check-and-put t f a": "done", "check-and-put t f b": "denied"}),
]


@pytest.fixture
def users(tmp_path):
    """The superuser and ada, of a cluster with the table `t`."""
    with Secured(tmp_path / "cluster", "token", regionservers=2) as cluster:
        fill(cluster.superuser)
        yield cluster.superuser, cluster.superuser.with_credentials("ada", tmp_path / "ada")


def fill(superuser, *flags):
    superuser.howdah("table", "create", "t", "f", "g", *flags)
    for column in ALL.split():
        superuser.howdah("table", "put", "t", "r", column, "value", *flags)


@contextmanager
def calls_of(user, java):
    line = user.line(*user.java_command(java, "GrantCalls"))
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def call(*words):
            print(*filter(None, words), file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        try:
            yield call
        finally:
            process.kill()


def test_each_grant_allows_its_own_calls_until_it_is_revoked(users, java):
    go_through_the_cases(users, java, seconds_to_spread=0)


@pytest.mark.slow
def test_apache_answers_the_same(java, tmp_path):
    with Secured(tmp_path / "realm", "kerberos") as realm, KerberizedApache(tmp_path / "apache", realm) as apache:
        superuser, conf = apache.superuser, f"--conf={apache.superuser.directory}"
        describe = [howdah_binary(), "table", "describe", "hbase:acl"]
        eventually(lambda: superuser.attempt(*describe, conf).returncode == 0, "acl")
        assert "set hbase.master.kerberos.principal" in superuser.attempt(*describe).stderr
        fill(superuser, conf)
        # Its grants reach the servers through ZooKeeper, after the call has returned.
        go_through_the_cases((superuser, superuser.with_ticket("ada", tmp_path / "ada")), java, seconds_to_spread=1)


def go_through_the_cases(users, java, seconds_to_spread):
    with calls_of(users[0], java) as call, calls_of(users[1], java) as ada:

        def superuser(*words):
            outcome = call(*words)
            time.sleep(seconds_to_spread)
            return outcome

        assert [ada("served"), ada("list"), ada("get t")] == ["true", "[]", "denied"]
        seen = []
        for place, actions, expected in CASES:
            assert superuser("grant", place, "ada", actions) == "done"
            seen.append((place, actions, {call: ada(call) for call in expected}))
            assert superuser("revoke", place, "ada", actions) == "done"
            assert [ada("list"), ada("get t")] == ["[]", "denied"]
        assert [case for case in seen if case not in CASES] == []

        assert superuser("grant @default ada C") == ada("create u") == "done"
        time.sleep(seconds_to_spread)
        assert ada("put u f a") == "done"
        assert ada("permissions u") == "ada[READ, WRITE, EXEC, CREATE, ADMIN]"


def test_the_command_grants_lists_and_revokes_and_the_files_are_closed(users):
    superuser, ada = users
    superuser.howdah("table", "grant", "ada", "wr", "t", "f", "a")
    assert "ada\tRW\tt\tf\ta" in superuser.howdah("table", "permissions", "t").splitlines()
    assert ada.howdah("table", "scan", "t").count("value") == 1
    superuser.howdah("table", "revoke", "ada", "R", "t", "f", "a")
    assert "Insufficient permissions for user 'ada'" in ada.attempt(howdah_binary(), "table", "scan", "t").stderr
    assert "Permission denied" in ada.attempt(howdah_binary(), "fs", "ls", "/hbase/data").stderr
    assert "does not exist" in superuser.attempt(howdah_binary(), "table", "grant", "ada", "R", "typo").stderr

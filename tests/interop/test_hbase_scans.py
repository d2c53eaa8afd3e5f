"""Scans of the stock clients that meet a fault. docs/reference/scans.md says what each client is promised."""

import pytest

from broken_scans import LEASE_SETTING, REPLAY_OFF, cluster, old_client, outcomes

ALL = "2,000 rows"
PAGE = "1,000 rows"
OLD_CLIENT_CALLS = """\
exists=true
describe=f
get=a:1
get batch=c:3 b:2
closest=cc:4
check and put=true
append=a:67
scan=a:67 c:3 cc:4 e:q:5
scan in parts=a:67 c:3 cc:4 e:q:5
small scan=a:67 c:3 cc:4 e:q:5
reversed=e:q:5 cc:4 c:3 a:67
prefix=c:3 cc:4
increment=8
"""


def check(home, expected, settings=None):
    # On a busy machine a short lease would also end where no case means it to.
    lease = {} if any("expiry" in case for case in expected) else {LEASE_SETTING: 60_000}
    with cluster(home, "howdah", lease | (settings or {})) as nodes:
        assert outcomes(nodes.zookeeper, list(expected), nodes.kill_regionserver) == expected


def test_the_1_2_client_creates_writes_and_reads(start_howdah):
    assert old_client().run("OldClient", start_howdah().zookeeper, "calls") == OLD_CLIENT_CALLS


def test_a_lost_reply_is_sent_again(tmp_path):
    check(tmp_path, {"old-lost": ALL, "async-cut": ALL, "page-lost": PAGE})


@pytest.mark.long
def test_without_replay_a_lost_reply_ends_as_on_apache(tmp_path):
    failure = "error: Failed after retry of OutOfOrderScannerNextException: was there a rpc timeout?"
    check(tmp_path, {"old-lost": failure, "async-cut": f"{ALL}, 1,655 of them from after the snapshot"}, REPLAY_OFF)


@pytest.mark.long
def test_a_scan_keeps_its_snapshot_when_its_lease_ends(tmp_path):
    cases = ["old-expiry", "expiry", "async-expiry", "v3-async-expiry", "split-expiry"]
    check(tmp_path, {"page-expiry": PAGE} | dict.fromkeys(cases, ALL))


@pytest.mark.long
def test_a_scan_that_stays_away_for_the_grace_period_fails_and_mixes_no_snapshots(tmp_path):
    with cluster(tmp_path, "howdah", {"howdah.scanner.grace": "200ms"}) as nodes:
        found = outcomes(nodes.zookeeper, ["old-expiry", "async-expiry", "v3-async-expiry"], nodes.kill_regionserver)
    for outcome in found.values():
        assert "the scan has lost its snapshot" in outcome, found


@pytest.mark.long
def test_without_replay_a_lease_ends_as_on_apache(tmp_path):
    check(tmp_path, {"expiry": ALL, "async-expiry": f"{ALL}, 1,540 of them from after the snapshot"}, REPLAY_OFF)


@pytest.mark.long
def test_a_scan_keeps_its_snapshot_when_its_region_closes_or_its_server_dies(tmp_path):
    check(tmp_path, dict.fromkeys(["disable", "split", "move", "async-move", "kill"], ALL))


@pytest.mark.slow
def test_a_scan_that_has_to_reopen_finds_its_snapshot_where_the_region_went(tmp_path):
    # Without replay a scanner ends with its region. The second half of a split is then a new region to the client.
    expected = {"disable": ALL, "split": f"{ALL}, 1,000 of them from after the snapshot", "move": ALL}
    check(tmp_path, expected, REPLAY_OFF)

"""`howdah fs` gives the standard output and the exit status of `hadoop fs`, and leaves the same tree."""

import random
import shlex
import shutil

import pytest

from harness.apache import Apache
from harness.cluster import Howdah
from harness.shells import SUPERUSER, HowdahShell, hadoop_shell

# A line that starts with `USER>` runs as that user. LOCAL is a local directory, and standard input is always the same.
TREE = """
-mkdir -p /t/empty /t/dir/sub '/t/a b' /t/private /t/wide /user/ada/in
-D dfs.blocksize=1048576 -D dfs.replication=1 -put LOCAL/big LOCAL/small LOCAL/nothing /t
-D dfs.replication=1 -put LOCAL/tree/. /t/dir/tree
-touchz '/t/a!' '/t/a%20' /t/aé /t/Z /t/日本 /t/\uff5a /t/😀
-touchz '/t/a#;=+' '/t/star\\*' '/t/dir/sub/tab\there' /t/private/secret
-put - /user/ada/in/note
-chown -R ada:staff /user/ada /t/dir
-chown a-rather-long-name:g /t/dir/sub
-chmod 700 /t/private
-chmod 1777 /t/empty
-chmod 1770 '/t/a b'
-touch -m -t 20200229:235959 /t/small
-touch -a -t 20010101:000000 /t/Z
-setfacl -m user:bob:rwx,group::rwx,mask::r-x,default:group:staff:rwx,default:mask::r-- /t/dir
-setfattr -n user.zebra -v stripes /t/small
-setfattr -n user.apple -v 0x00ff /t/small
-setfattr -n user.empty /t/small
-setfattr -n trusted.é -v 0sw6k= /t/small
"""

QUESTIONS = """
-ls /t
-ls /t/ /t//small /t/dir/../big /missing /t/empty
-ls -h -S /t
-ls -S -r /t
-ls -t /t
-ls -t -r -u /t
-ls -r -C /t
-ls -d /t / /t/dir
-ls -R /t /t/small
-ls -R -C /t
-ls -R -t -q /t/dir
-ls URL/t/dir hdfs:///t/dir/sub URL/
-ls -d /t/a* /t/?ig '/t/[a-c]?' '/t/[!a-z]*' '/t/[^a-z]' '/t/{dir/sub,small,none}' '/t/{d{ir,x},}/s*' '/t/star\\*'
-ls -d '/t/*/*' '/*/small/*'
-ls '/t/none*'
-ls -d '/t/dir/{sub,}' '/t/{big,small}/' '{/t/big,/t/dir}'
-ls '/t/[a'
-ls '/t/{a'
-ls -z /t
-ls
-nonsense
ada> -ls
ada> -ls -R . in ./in/note ../ada/in ../../t/dir '*'
ada> -ls -R /t/private /t/small
ada> -cat /t/private/secret /t/small
ada> -du /t
ada> -find -name 'n*'
ada> -test -r /t/private
ada> -test -r /t/small
ada> -test -w /t/small
ada> -test -w in
-cat /t/small /t/nothing /t/big '/t/dir/tree/*.txt'
-cat /t/dir /missing /t/small
-cat
-head /t/big
-head /t/dir
-tail /t/big
-tail /user/ada/in/note
-tail /missing
-checksum /t/big /t/small /t/nothing /t/dir
-checksum -v /t/big
-du /t
-du -h -v /t /t/big
-du -s -h /t '/t/d*' /missing
-du -v /t/empty
-count /t /t/big
-count -v -h '/t/*' /missing
-count -q -v /t/dir /t/wide
-count -q -h /t/dir
-count -u -v /t/dir /t/big
-stat /t/small /t
-stat '%a %A %b %F %g %n %o %r %u %x %X %y %Y %% %q %' '/t/*' /
-stat -R %n /t/dir
-stat %n
-stat %n /missing
-test -e /t
-test -e /missing
-test -e '/t/none*'
-test -d /t
-test -d /t/big
-test -f /t/big
-test -f '/t/*'
-test -s /t/big
-test -s /t/nothing
-test -z /t/nothing
-test -z /t/big
-test /t
-test -e -d /t
-find /t
-find /t/dir /missing -name '*.txt' -print
-find /t -iname '{z,BIG}' -print0
-find /t -name 'a*' -a -name '*b'
-find
-find /t -type f
-find /t -name
-find /t -name '[a'
-find -name big /t
-find -L /t/dir
-find /t/dir -print -name '*.txt' -print0
-find /t/dir -name -print
-find /t -name 'a*' -and '(' -name '*b' ')'
-cat -ignoreCrc /t/small
-getfacl /t/dir
-getfacl -R /t/dir
-getfacl '/t/{empty,a b,small}'
-getfattr -d /t/small
-getfattr -R -d -e hex /t
-getfattr -n user.zebra -e base64 /t/small
-getfattr -n user.none /t/small
-getfattr /t/small
ada> -getfattr -d /t/small
"""

CHANGES = """
-mkdir /t/new /t/new/deeper /t/no/parent /t/dir /t/small
-mkdir -p /t/p/q/r /t/dir
-mkdir -p /t/small/x
ada> -mkdir /t/denied mine
-put LOCAL/tree LOCAL/small LOCAL/missing /t/new
-put LOCAL/tree /t/new
-put -f -t 4 LOCAL/tree /t/new
-put LOCAL/tree /t/renamed
-put LOCAL/small /t/big
-put LOCAL/small /t/no/parent
-put LOCAL/small LOCAL/big /t/none
-put LOCAL/small LOCAL/big /t/small
-put LOCAL/tree /t/small
-put -f - /t/Z
-copyFromLocal LOCAL/small '/t/em*'
-put LOCAL/small '/t/a*'
-put LOCAL/small /t/unmade/
bob> -put LOCAL/small
-put -d -t 2 -q 16 LOCAL/small /t/direct
-put LOCAL/tree/one.txt LOCAL/one.txt /t/p
-put -f LOCAL/tree/one.txt LOCAL/one.txt /t/private
-appendToFile LOCAL/small
-appendToFile - LOCAL/small /t/Z
-appendToFile LOCAL/missing LOCAL/small /t/Z
-appendToFile LOCAL/small LOCAL/big /t/Z
-appendToFile - /t/made/by/append
-appendToFile LOCAL/small /t/dir
-get /t/dir /t/big '/t/a?' LOCAL/out
-get /t/small LOCAL/out/big
-get -f -ignoreCrc /t/small LOCAL/out/big
-copyToLocal /t/dir/tree LOCAL/out/other
-get /missing LOCAL/out
-get /t/small /t/big LOCAL/out/none
-getmerge -nl /t/dir/tree /t/nothing LOCAL/out/merged
-getmerge -nl -skip-empty-file /t/nothing /t/small LOCAL/out/skipped
-getmerge /missing /t/small LOCAL/out/unmerged
-cp /t/dir /t/copy
-cp -p /t/dir /t/copy
-cp -ptopax /t/dir /t/small /t/p
-cp /t/small /t/big
-cp -f /t/small /t/aé
-cp /t/dir /t/dir/sub
-stat %Y /t/p/small
-mv /t/copy /t/moved
-mv '/t/a[!b ]*' /t/p/q
-mv /t/Z /t/big
-mv /t/moved /t/moved/sub
-mv /t/Z /t/no/parent
-mv /missing /t/Z /t/p
-mv /t/日本 /t/none/
-chmod -R go-rx,u+X /t/moved
-chmod ug+rX,o+t /t/private /t/private/secret
-chmod o=r /t/empty
-chmod -w /t/renamed/deep
-chmod 0640 /t/\uff5a /missing
-chmod u+x,u-w,go+w,o=x /t/direct
-stat %a /t/direct
-chmod +600 /t/direct
-chmod a+xX,ua-w, /t/direct
-stat %a /t/direct
-chmod go= /t/direct
-chmod 00644 /t/direct
-chmod 999 /t/small
-chmod u+s /t/small
ada> -chmod 600 /t/small in/note
ada> -chown ada in/note
ada> -chown bob in/note
-chown -R bob /t/new
-chown :wheel /t/big
-chgrp -R staff /t/renamed
-chown : /t/big
-setrep 2 /t/new /t/big /missing
-setrep -w 1 /t/small
-setrep 0 /t/small
-truncate 2097152 /t/big
-truncate -w 1048577 /t/big
-truncate 1048577 /t/big /t/dir
-truncate 2000000 /t/big
-truncate -w 10 /t/new/small
-truncate 0 /t/p/small
-concat /t/p/q/aé /t/p/q/a%20 '/t/p/q/a#;=+'
-D dfs.replication=1 -cp /t/small /t/renamed/s1
-D dfs.replication=1 -cp /t/small /t/renamed/s2
-concat /t/renamed/one.txt '/t/renamed/s?'
-touch /t/touched /t/no/parent /t/dir
-touch -c /t/untouched
-touch -m -t 20111111:111111 /t/touched
-stat %Y /t/touched
-touch -t yesterday /t/touched
-touchz /t/small /t/brand-new /t/again
-chmod 606 /t/again
-chown bob /t/again
-setfattr -n user.old /t/again
-touchz /t/again
ada> -touchz /t/again
-setfacl -R -m user:eve:r-x,default:user:eve:rwx /t/new
-setfacl -R -x user:eve /t/new/tree
-setfacl -k /t/new/deeper
-setfacl -b /t/dir
-setfacl --set user::rw-,user:eve:rw-,group::r--,other::--- /t/big
-setfacl -m default:user:eve:rwx /t/big
-setfacl -m nonsense /t/big
-setfacl -b -k /t/big
-setfattr -n user.zebra -v '"0x1"' /t/small
-setfattr -x user.apple /t/small
-setfattr -x user.apple /t/small
-setfattr -n nonsense /t/small
-rmdir /t/p/q/r /t/p /t/small
-rmdir --ignore-fail-on-non-empty /t/p
-rm /t/😀 /t/wide /missing '/t/star\\*'
-rm -f /missing '/t/none*'
-rm -r -skipTrash '/t/wide/1*' /t/moved/sub
-rm -R /t/moved/tree
ada> -rm /t/small
-D fs.trash.interval=10 -rm -r /t/wide
-truncate 5 /t/new/tree/one.txt
-rm /t/new/tree/one.txt
"""

STATE = """
-stat -R '%n %F %b %a %u %g %r %o' /t /user
-getfacl -R /t
-getfattr -R -d /t
-cat '/t/*' '/t/*/*' '/t/*/*/*'
"""


@pytest.fixture(scope="module", params=["howdah", pytest.param("apache", marks=pytest.mark.slow)])
def url(request, tmp_path_factory):
    make = Howdah if request.param == "howdah" else Apache
    with make(tmp_path_factory.mktemp("cluster"), regionservers=0, settings={"howdah.durability": "flush"}) as cluster:
        yield cluster.hdfs


@pytest.fixture(scope="module")
def hadoop(java, url):
    with hadoop_shell(java, url) as shell:
        yield shell


@pytest.fixture
def local(tmp_path):
    contents = random.Random(3).randbytes
    (tmp_path / "tree/deep/hollow").mkdir(parents=True)
    sizes = {
        "big": (3 << 20) + 7,
        "small": 1280,
        "nothing": 0,
        "tree/one.txt": 1024,
        "tree/deep/two.txt": 3,
        "one.txt": 9,
    }
    for name, size in sizes.items():
        (tmp_path / name).write_bytes(contents(size))
    return tmp_path


def play(shell, script, local):
    """Each line of a script, with what it gave."""
    results = []
    for line in script.strip().splitlines():
        words = [word.replace("LOCAL", str(local)).replace("URL", shell.url) for word in shlex.split(line)]
        user = words.pop(0)[:-1] if words[0].endswith(">") else SUPERUSER
        if words[0] != "-D":
            words = ["-D", "dfs.replication=1", *words]
        results.append((line, shell(*words, stdin=b"from standard input\n", user=user)))
    return results


def plant(shell, local):
    shell("-rm", "-r", "-f", "-skipTrash", "/t", "/user")
    assert [line for line, result in play(shell, TREE, local) if result.status] == []
    # More entries than a recursive listing sets its columns by.
    shell("-D", "dfs.replication=1", "-touchz", *(f"/t/wide/{number}" for number in range(102)))
    shell("-chown", "the-last-has-the-longest-owner", "/t/wide/99")


def differences(ours, hadoops):
    pairs = zip(ours, hadoops, strict=True)
    return "\n".join(describe(line, one, other) for (line, one), (_, other) in pairs if one != other)


def describe(line, ours, hadoops):
    pairs = zip([*ours.output.split(b"\n"), None], [*hadoops.output.split(b"\n"), None], strict=False)
    first = next((f"\n  {one!r:.200}\n  {other!r:.200}" for one, other in pairs if one != other), "")
    return f"{line}: status {ours.status}, and Hadoop's {hadoops.status}{first}"


@pytest.mark.long
def test_questions_get_the_same_answers(hadoop, java, url, local):
    plant(hadoop, local)
    quotas = ("-setQuota", 5000), ("-setSpaceQuota", "1500m")
    for flag, limit in quotas:
        java.run("org.apache.hadoop.hdfs.tools.DFSAdmin", "-fs", url, flag, limit, "/t/dir")
    expected = play(hadoop, QUESTIONS, local)
    assert {result.status for _, result in expected} == {0, 1, 255}
    assert not (found := differences(play(HowdahShell(url), QUESTIONS, local), expected)), found


@pytest.mark.parametrize("words", [["-df"], ["-df", "-h", "/", "/missing"]])
@pytest.mark.long
def test_free_space_is_shown_alike(hadoop, url, words):
    # A heartbeat between two calls can change the figures.
    answers = ((hadoop(*words), HowdahShell(url)(*words), hadoop(*words)) for _ in range(10))
    before, ours, _ = next(triple for triple in answers if triple[0] == triple[2])
    assert ours == before


@pytest.mark.long
def test_changes_print_the_same_and_leave_the_same_tree(hadoop, url, local):
    def outcome(shell):
        shutil.rmtree(local / "out", ignore_errors=True)
        (local / "out").mkdir()
        plant(shell, local)
        results = play(shell, CHANGES, local)
        copies = {path: path.is_dir() or path.read_bytes() for path in local.glob("out/**/*") if path.suffix != ".crc"}
        return results + play(hadoop, STATE, local), copies

    (expected, hadoops_copies), (ours, our_copies) = outcome(hadoop), outcome(HowdahShell(url))
    assert not (found := differences(ours, expected)), found
    assert our_copies == hadoops_copies

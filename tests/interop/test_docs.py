"""The manual keeps up with the code."""

import re

from harness import PROJECT

KEY = r"(?:dfs|fs|hadoop|hbase|hfile|howdah|httpfs|ipc|net|zookeeper)\.[a-z][\w.-]*\w"
PAGES = [PROJECT / "README.md", *PROJECT.glob("docs/**/*.md")]


def keys_in_the_code():
    sources = [*PROJECT.glob("src/**/*.rs"), *PROJECT.glob("actors/*/src/**/*.rs")]
    shipped = (path.read_text() for path in sources if "test" not in str(path.relative_to(PROJECT)))
    return {key for text in shipped for key in re.findall(f'"({KEY})"', text.split("\nmod tests {")[0])}


def test_every_key_that_the_code_reads_is_documented():
    documented = {key for page in PAGES for key in re.findall(KEY, page.read_text())}
    assert keys_in_the_code() - documented == set()


def test_every_documented_setting_is_in_the_code():
    first_cells = re.findall(r"^\| [^|]*", (PROJECT / "docs/settings.md").read_text(), re.MULTILINE)
    documented = set(re.findall(f"`({KEY})`", "".join(first_cells)))
    assert "dfs.blocksize" in documented
    assert documented - keys_in_the_code() == set()


def test_every_link_leads_to_its_file_and_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page.name, (page.parent / file if file else page), anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\(([\w./@-]*)(?:#([\w-]+))?\)", page.read_text())
    ]
    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in anchors(link[1]))] == []

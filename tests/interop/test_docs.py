"""The manual keeps up with the code."""

import re

from harness import INTEROP, PROJECT, docs

KEY = r"(?:dfs|fs|hadoop|hbase|hfile|howdah|httpfs|ipc|net|zookeeper)\.[a-z][\w.-]*\w"
PAGES = [PROJECT / "README.md", *PROJECT.glob("docs/**/*.md")]
LINKED_PAGES = [*PAGES, PROJECT / "CHANGELOG.md", INTEROP / "README.md"]


def keys_in_the_code():
    sources = [*PROJECT.glob("src/**/*.rs"), *PROJECT.glob("actors/*/src/**/*.rs")]
    shipped = (path.read_text() for path in sources if "test" not in str(path.relative_to(PROJECT)))
    return {key for text in shipped for key in re.findall(f'"({KEY})"', text.split("\nmod tests {")[0])}


def test_every_key_that_the_code_reads_is_documented():
    documented = {key for page in PAGES for key in re.findall(KEY, page.read_text())}
    assert keys_in_the_code() - documented == set()


def test_every_documented_setting_is_in_the_code():
    first_cells = re.findall(r"^\| [^|]*", (PROJECT / "docs/reference/settings.md").read_text(), re.MULTILINE)
    documented = set(re.findall(f"`({KEY})`", "".join(first_cells)))
    assert "dfs.blocksize" in documented
    assert documented - keys_in_the_code() == set()


def test_every_link_leads_to_its_file_and_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page.name, (page.parent / file if file else page), anchor)
        for page in LINKED_PAGES
        for file, anchor in re.findall(r"\]\(([\w./@-]*)(?:#([\w-]+))?\)", page.read_text())
    ]
    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in anchors(link[1]))] == []


def test_every_source_path_exists():
    path = r"(?:actors|benches|examples|fuzz|packaging|python|src|tests|\.ci)/[\w./@-]*|\w+\.(?:rs|py)"
    named = {(page.name, name) for page in PAGES for name in re.findall(f"`({path})`", page.read_text())}
    folders = [PROJECT, PROJECT / "examples/simulation", INTEROP]
    # The recipes name files that their reader is to write.
    named = {(page, name) for page, name in named if page != "recipes.md"}
    assert ("reliability.md", "tests/cluster") in named
    assert {(page, name) for page, name in named if not any((folder / name).exists() for folder in folders)} == set()


def test_every_function_is_in_the_file_that_is_named_with_it():
    def defines(source, name):
        if "<" in name:
            return f"impl {name} for" in source
        *owners, item = name.split("::")
        patterns = [rf"\b(?:fn|struct|enum) {item}\b", *(rf"\bimpl\b.* {owner}\b" for owner in owners)]
        return all(re.search(pattern, source) for pattern in patterns)

    named = [
        (name, page.parent / file)
        for page in PAGES
        for name, file in re.findall(r"`([\w:<>]+)`\s+in\s+\[[^]]+\]\(([^)]+\.rs)\)", page.read_text())
    ]
    assert named
    assert [(name, file) for name, file in named if not defines(file.read_text(), name)] == []


def test_every_page_that_the_code_names_exists():
    patterns = ["src/**/*.rs", "actors/**/*.rs", "examples/**/*.rs", "fuzz/src/*.rs", "tests/interop/*.py"]
    sources = [source for pattern in patterns for source in PROJECT.glob(pattern)]
    named = {page for source in sources for page in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text())}
    assert named
    assert {page for page in named if not (PROJECT / page).exists()} == set()


def test_every_client_on_the_page_has_a_test():
    rows = re.findall(r"^\| .*", docs.section("docs/reference/clients.md", "What works"), re.MULTILINE)
    assert len(rows) > 20
    assert [row for row in rows if not re.search(r"(`test_\w+\.py`| Test) \|$", row)] == []

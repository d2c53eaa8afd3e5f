#!/usr/bin/env python3
"""Builds what a release publishes for this kind of machine: an archive, the wheel, the jar and an OCI image.

It needs Cargo, maturin, Maven and ldd, and no Docker daemon.
"""

import argparse
import gzip
import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
PLATFORM = f"{platform.system().lower()}-{platform.machine()}"
USER = 1000
PORTS = (8020, 9866, 9867, 9870, 2181, 16000, 16020, 9090, 8080)
OCI = "application/vnd.oci.image"
# Each path in a tar file, with its mode and its contents. A directory has none.
Entries = dict[str, tuple[int, bytes | None]]


def output(*command: object) -> bytes:
    return subprocess.run(list(map(str, command)), cwd=PROJECT, stdout=subprocess.PIPE, check=True).stdout


def tar(entries: Entries, of_user: tuple[str, ...] = ()) -> bytes:
    """With no times or names of this machine, so that the same files give the same bytes."""
    parents = {str(parent): (0o755, None) for name in entries for parent in Path(name).parents[:-1]}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, (mode, contents) in sorted((parents | entries).items()):
            entry = tarfile.TarInfo(name)
            entry.type = tarfile.DIRTYPE if contents is None else tarfile.REGTYPE
            entry.mode, entry.size = mode, len(contents or b"")
            entry.uid = entry.gid = USER if name in of_user else 0
            archive.addfile(entry, io.BytesIO(contents or b""))
    return buffer.getvalue()


def build_wheel(profile: str, out: Path, binary: Path) -> None:
    """Every other artifact gets the wheel's binary, so there is one build."""
    output("maturin", "build", "--profile", profile, "--out", out)
    with zipfile.ZipFile(next(out.glob("howdah-*.whl"))) as wheel:
        binary.write_bytes(wheel.read(next(name for name in wheel.namelist() if name.endswith("/scripts/howdah"))))
    binary.chmod(0o755)


def build_archive(binary: Path, version: str, out: Path) -> None:
    top = f"howdah-{version}-{PLATFORM}"
    entries: Entries = {f"{top}/bin/howdah": (0o755, binary.read_bytes())}
    for shell, name in {"bash": "howdah", "zsh": "_howdah", "fish": "howdah.fish"}.items():
        entries[f"{top}/completions/{shell}/{name}"] = (0o644, output(binary, "completions", shell))
    for name in output("git", "ls-files", "README.md", "CHANGELOG.md", "LICENSE", "docs", "packaging").decode().split():
        entries[f"{top}/{name}"] = (0o644, (PROJECT / name).read_bytes())
    (out / f"{top}.tar.gz").write_bytes(gzip.compress(tar(entries), 6, mtime=0))


def build_jar(binary: Path, version: str, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(shutil.copytree(PROJECT / "java", f"{scratch}/java", ignore=shutil.ignore_patterns("target")))
        (folder := source / "target/binaries/howdah/junit" / PLATFORM).mkdir(parents=True)
        shutil.copy(binary, folder / "howdah")
        subprocess.run(["mvn", "-q", "-B", "package"], cwd=source, check=True)
        # This fails if the pom's version is not the binary's.
        shutil.copy(source / f"target/howdah-junit-{version}.jar", out)


def libraries(binary: Path) -> Entries:
    """With Kerberos's, if this machine has it. Howdah loads that only when it is needed."""
    kerberos = re.findall(r"=> (/\S+/libgssapi_krb5\.so\.2)\n", output("/sbin/ldconfig", "-p").decode())[:1]
    needed = re.findall(r"\s(/\S+) \(0x", output("ldd", binary, *kerberos).decode())
    return {name.lstrip("/"): (0o755, Path(name).read_bytes()) for name in needed + kerberos}


def build_image(binary: Path, version: str, out: Path) -> None:
    files: Entries = libraries(binary) | {
        "usr/local/bin/howdah": (0o755, binary.read_bytes()),
        "etc/passwd": (0o644, f"root:x:0:0::/:\nhowdah:x:{USER}:{USER}::/data:\n".encode()),
        "etc/group": (0o644, f"root:x:0:\nhowdah:x:{USER}:\n".encode()),
        "data": (0o700, None),
        "tmp": (0o1777, None),
    }
    layout: Entries = {"oci-layout": (0o644, b'{"imageLayoutVersion":"1.0.0"}')}

    def blob(kind: str, contents: bytes) -> dict[str, object]:
        digest = hashlib.sha256(contents).hexdigest()
        layout[f"blobs/sha256/{digest}"] = (0o644, contents)
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest}", "size": len(contents)}

    layer = tar(files, of_user=("data",))
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        "config": {
            "User": f"{USER}:{USER}",
            "Env": ["PATH=/usr/local/bin"],
            "Entrypoint": ["howdah", "up", "--data", "/data", "--listen", "0.0.0.0"],
            "Volumes": {"/data": {}},
            "ExposedPorts": {f"{port}/tcp": {} for port in PORTS},
        },
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": blob("config.v1+json", json.dumps(config).encode()),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(layer, 6, mtime=0))],
    }
    names = {"org.opencontainers.image.ref.name": version, "io.containerd.image.name": f"howdah:{version}"}
    listed = blob("manifest.v1+json", json.dumps(manifest).encode()) | {"annotations": names}
    layout["index.json"] = (0o644, json.dumps({"schemaVersion": 2, "manifests": [listed]}).encode())
    # Docker's classic image store reads this in place of the index.
    config_path, layer_path = (name for name in list(layout)[1:3])
    for_docker = [{"Config": config_path, "RepoTags": [f"howdah:{version}"], "Layers": [layer_path]}]
    layout["manifest.json"] = (0o644, json.dumps(for_docker).encode())
    (out / f"howdah-{version}-{PLATFORM}.oci.tar").write_bytes(tar(layout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", default="release", help="Cargo's; dev builds quickly")
    parser.add_argument("--out", type=Path, default=PROJECT / "target/dist")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # A folder of its own, so that no file of an earlier build is taken or summed.
        binary, built = Path(scratch, "howdah"), Path(scratch, "dist")
        build_wheel(options.profile, built, binary)
        version = output(binary, "--version").decode().split()[1]
        for build in (build_archive, build_jar, build_image):
            build(binary, version, built)
        sums = "".join(f"{hashlib.sha256(it.read_bytes()).hexdigest()}  {it.name}\n" for it in sorted(built.iterdir()))
        (built / "SHA256SUMS").write_text(sums)
        shutil.copytree(built, options.out, dirs_exist_ok=True)
    print(sums, end="")


if __name__ == "__main__":
    main()

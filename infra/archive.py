#!/usr/bin/env python3
"""Builds the release archive: the command for this machine, the functions, the templates and the CDK package.

Paths in the archive are those of the repository, so the manual and the examples hold for both.
"""

import argparse
import hashlib
import json
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COPIED = [
    "CHANGELOG.md",
    "LICENSE",
    "README.md",
    "docs",
    "infra/chat",
    "infra/documents",
    "infra/examples",
    "infra/policies",
    "infra/terraform",
]
CDK_PACKAGE = "changeover-cdk.tgz"


def output(*command: str | Path, folder: Path = ROOT) -> str:
    return subprocess.check_output(command, cwd=folder, text=True)


def archive_name() -> str:
    version = tomllib.loads((ROOT / "Cargo.toml").read_text(encoding="utf-8"))["workspace"]["package"]["version"]
    system = platform.system().lower().replace("darwin", "macos")
    return f"changeover-{version}-{system}-{platform.machine().replace('aarch64', 'arm64')}"


def build_command() -> Path:
    options = ["--locked", "--release", "--package=changeover", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, output("cargo", "build", *options).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def copy_sources(folder: Path) -> None:
    """Only what Git tracks, since an example's folder may also hold someone's Terraform state."""
    for name in output("git", "ls-files", "-z", *COPIED).rstrip("\0").split("\0"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)


def add_cdk_package(folder: Path) -> None:
    library = ROOT / "infra/cdk"
    for command in (["npm", "ci"], ["npm", "run", "build"]):
        subprocess.run(command, cwd=library, check=True)
    packed = output("npm", "pack", "--silent", "--pack-destination", folder, folder=library).strip()
    (folder / packed).rename(folder / CDK_PACKAGE)

    example = folder / "infra/examples/cdk/package.json"
    manifest = json.loads(example.read_bytes())
    manifest["dependencies"]["changeover-cdk"] = f"file:../../../{CDK_PACKAGE}"
    example.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def write_checksums(listing: Path, files: list[Path]) -> None:
    """In the form that `sha256sum --check` reads, from the listing's folder."""
    lines = (f"{hashlib.sha256(it.read_bytes()).hexdigest()}  {it.relative_to(listing.parent)}\n" for it in files)
    listing.write_text("".join(lines), encoding="utf-8")


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    functions = parser.add_mutually_exclusive_group()
    functions.add_argument("--architecture", choices=["arm64", "x86_64"], help="of the functions; default: arm64")
    functions.add_argument("--keep-dist", action="store_true", help="take the release that dist/ holds already")
    parser.add_argument("--command", type=Path, metavar="FILE", help="take this changeover binary")
    parser.add_argument("--out", type=Path, default=ROOT / "target/archive", help="default: target/archive")
    args = parser.parse_args()

    # The builds take many minutes, so what would stop the steps after them is looked for first.
    for tool in ("git", "npm"):
        if not shutil.which(tool):
            sys.exit(f"error: {tool} is not installed")
    if args.keep_dist and not (ROOT / "dist/cloudformation.json").exists():
        sys.exit("error: dist holds no release. Leave out --keep-dist, or run infra/release.py first")
    args.out.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / archive_name()
        copy_sources(folder)
        if not args.keep_dist:
            release = [sys.executable, str(ROOT / "infra/release.py"), "--architecture", args.architecture or "arm64"]
            subprocess.run(release, check=True)
        shutil.copytree(ROOT / "dist", folder / "dist")
        (folder / "bin").mkdir()
        shutil.copy(args.command or build_command(), folder / "bin/changeover")
        add_cdk_package(folder)
        write_checksums(folder / "SHA256SUMS", sorted(path for path in folder.rglob("*") if path.is_file()))

        archive = args.out / f"{folder.name}.tar.gz"
        with tarfile.open(archive, "w:gz", compresslevel=6) as writer:
            writer.add(folder, folder.name, filter=without_owner)
    write_checksums(archive.with_name(f"{archive.name}.sha256"), [archive])
    print(f"{archive.stat().st_size / 1e6:6.2f} MB  {archive}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")

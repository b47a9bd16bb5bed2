"""The unpacked archive, used as someone with no checkout would."""

import json
import re
import subprocess
import sys
import tarfile

from servers import RELEASE, ROOT, UNPACKED


def test_every_file_has_its_checksum():
    subprocess.run(["sha256sum", "--check", "--strict", "--quiet", "SHA256SUMS"], cwd=UNPACKED, check=True)
    listed = {line.split("  ")[1] for line in (UNPACKED / "SHA256SUMS").read_text().splitlines()}
    assert listed >= {"bin/changeover", "changeover-cdk.tgz", *(f"dist/{path.name}" for path in RELEASE.iterdir())}


def rules():
    resources = json.loads((RELEASE / "cloudformation.json").read_text())["Resources"]
    return {name: it["Properties"] for name, it in resources.items() if it["Type"] == "AWS::Events::Rule"}


def test_no_rule_matches_an_event_that_was_forwarded_from_elsewhere():
    patterns = [rule["EventPattern"] for rule in rules().values() if "EventPattern" in rule]
    own = ([{"Ref": "AWS::AccountId"}], [{"Ref": "AWS::Region"}])
    assert patterns and [it for it in patterns if (it.get("account"), it.get("region")) != own] == []


def test_only_the_rule_for_every_stopped_task_starts_disabled():
    disabled = {name: rule for name, rule in rules().items() if rule.get("State") == "DISABLED"}
    assert list(disabled) == ["DrainEventsFunctionTaskStopped"]
    assert "changeover-stops-" in str(disabled["DrainEventsFunctionTaskStopped"]["Name"])


def test_the_demo_runs_with_nothing_else_installed(tmp_path):
    done = subprocess.run([UNPACKED / "bin/changeover", "demo"], env={}, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Tasks killed     0" in done.stdout, done.stderr


def test_the_cdk_package_holds_the_built_library_and_the_same_release():
    with tarfile.open(UNPACKED / "changeover-cdk.tgz") as package:
        assert "package/lib/index.js" in package.getnames()
        for path in RELEASE.iterdir():
            assert package.extractfile(f"package/release/{path.name}").read() == path.read_bytes()


def test_the_manuals_links_lead_somewhere():
    pages = [UNPACKED / "README.md", *(UNPACKED / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_a_missing_tool_is_named_before_anything_is_built(tmp_path):
    command = [sys.executable, ROOT / "infra/archive.py", "--out", tmp_path / "out"]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "error: git is not installed\n")

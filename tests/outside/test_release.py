"""The archive's release, and the script that packages one."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml
from samtranslator.yaml_helper import yaml_parse
from servers import RELEASE, ROOT

SOURCE = yaml_parse((ROOT / "infra/template.yaml").read_text())
FUNCTIONS = {
    name: resource["Metadata"]["BuildProperties"]["Binary"]
    for name, resource in SOURCE["Resources"].items()
    if resource["Type"] == "AWS::Serverless::Function"
}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_functions_zip_holds_its_binary_and_anyone_may_run_that(function):
    name = yaml.safe_load((RELEASE / "template.yaml").read_text())["Resources"][function]["Properties"]["CodeUri"]
    with zipfile.ZipFile(RELEASE / name) as archive:
        assert archive.getinfo("bootstrap").external_attr >> 16 & 0o555 == 0o555
        assert archive.read("bootstrap") == Path(os.environ["FUNCTIONS"], FUNCTIONS[function], "bootstrap").read_bytes()


def test_only_the_handlers_link_the_sdk():
    binaries = {name: Path(os.environ["FUNCTIONS"], name, "bootstrap").read_bytes() for name in {*FUNCTIONS.values()}}
    assert {name for name, binary in binaries.items() if b"aws-smithy" in binary} == {"handlers"}


def test_the_expanded_template_is_tied_to_no_region_and_no_default():
    text = (RELEASE / "cloudformation.json").read_text()
    assert not re.search(r"us-east-1|arn:aws:|AWS::Serverless", text)
    expanded = json.loads(text)
    assert expanded["Resources"].keys() >= SOURCE["Resources"].keys()
    for name in SOURCE["Parameters"]:
        assert re.search(rf'"Ref": "{name}"|\$\{{{name}\}}', text), name
    for function in FUNCTIONS:
        assert (RELEASE / expanded["Resources"][function]["Properties"]["Code"]["S3Key"]).exists()


def package(folder, *options, ending=b""):
    for binary in FUNCTIONS.values():
        (folder / binary).mkdir(exist_ok=True)
        (folder / binary / "bootstrap").write_bytes(b"\x7fELF".ljust(18) + bytes([183, 0]) + ending)
    command = [sys.executable, ROOT / "infra/release.py", "--binaries", folder, "--out", folder / "out", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_zips_name_changes_only_with_its_binary(tmp_path):
    def names(ending):
        assert package(tmp_path, ending=ending).returncode == 0
        return {path.name for path in (tmp_path / "out").glob("*.zip")}

    first = names(b"1")
    assert len(first) == len({*FUNCTIONS.values()}) and names(b"1") == first and not names(b"2") & first


def test_binaries_of_another_architecture_are_refused(tmp_path):
    assert "is not a Linux binary for x86_64" in package(tmp_path, "--architecture", "x86_64").stderr


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/template.yaml").write_text("mine")
    assert "holds something other than a release" in package(tmp_path).stderr
    assert (tmp_path / "out/template.yaml").read_text() == "mine"

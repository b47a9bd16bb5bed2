#!/usr/bin/env python3
"""Builds a release that deploys with no Rust toolchain.

It holds a zip for each binary, template.yaml and probe.yaml for `sam deploy`, and cloudformation.json, which
is template.yaml with the SAM transform applied, for CloudFormation, CDK, Terraform and Pulumi.
"""

import argparse
import copy
import hashlib
import io
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import boto3
import yaml
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator
from samtranslator.yaml_helper import yaml_parse

Template = dict[str, Any]

INFRA = Path(__file__).resolve().parent
ELF_MACHINES = {"arm64": 183, "x86_64": 62}
ZIP_NAME = re.compile(r"[a-z-]+-[0-9a-f]{16}\.zip")


class ReleaseError(Exception):
    pass


def of_type(template: Template, kind: str) -> list[dict[str, Any]]:
    return [resource for resource in template["Resources"].values() if resource["Type"] == kind]


def binary_name(function: dict[str, Any]) -> str:
    return str(function["Metadata"]["BuildProperties"]["Binary"])


def read(name: str) -> Template:
    # Through JSON, to be rid of the parser's ordered maps and of YAML's aliases.
    return dict(json.loads(json.dumps(yaml_parse((INFRA / name).read_text(encoding="utf-8")))))


def build(architecture: str) -> Path:
    """Runs `sam build`, and returns the folder in which Cargo Lambda has left the binaries."""
    with tempfile.TemporaryDirectory() as unused:
        command = ["sam", "build", "--build-dir", f"{unused}/build", "--parameter-overrides"]
        subprocess.run([*command, f"Architecture={architecture}"], cwd=INFRA.parent, check=True)
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=INFRA.parent)
    return Path(json.loads(metadata)["target_directory"]) / "lambda"


@cache
def zipped(bootstrap: Path, architecture: str) -> bytes:
    """The same binary always gives the same bytes, so an unchanged function is not deployed again."""
    binary = bootstrap.read_bytes()
    if binary[:4] != b"\x7fELF" or int.from_bytes(binary[18:20], "little") != ELF_MACHINES[architecture]:
        raise ReleaseError(f"{bootstrap} is not a Linux binary for {architecture}")
    entry = zipfile.ZipInfo("bootstrap")
    entry.create_system = 3
    entry.external_attr = 0o100755 << 16
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr(entry, binary, zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def package(template: Template, binaries: Path, architecture: str) -> dict[str, bytes]:
    """Points the template at nothing but zips beside it, and returns those by name."""
    template["Parameters"]["Architecture"].update(Default=architecture, AllowedValues=[architecture])
    del template["Globals"]["Function"]["CodeUri"]
    zips = {}
    for function in of_type(template, "AWS::Serverless::Function"):
        name = binary_name(function)
        content = zipped(binaries / name / "bootstrap", architecture)
        # CloudFormation updates a function only if its key changes.
        file = f"{name}-{hashlib.sha256(content).hexdigest()[:16]}.zip"
        zips[file] = content
        function["Properties"]["CodeUri"] = file
        del function["Metadata"]["BuildMethod"], function["Metadata"]["BuildProperties"]
        if not function["Metadata"]:
            del function["Metadata"]
    for machine in of_type(template, "AWS::Serverless::StateMachine"):
        properties = machine["Properties"]
        properties["Definition"] = json.loads((INFRA / properties.pop("DefinitionUri")).read_bytes())
    return zips


def expand(packaged: Template) -> Template:
    """Applies the SAM transform, and leaves the result free of any one region or partition."""
    template = copy.deepcopy(packaged)
    for function in of_type(template, "AWS::Serverless::Function"):
        properties = function["Properties"]
        properties["CodeUri"] = {"Bucket": {"Ref": "CodeBucket"}, "Key": properties["CodeUri"]}
    # The transform would write the defaults of the parameters that it can see into the resources.
    parameters = template.pop("Parameters")
    translator = Translator({}, Parser(), boto_session=boto3.Session(region_name="us-east-1"))
    expanded: Template = translator.translate(template, {})
    bucket = {"Type": "String", "Description": "The bucket, in this region, that holds the release's zips."}
    expanded["Parameters"] = {"CodeBucket": bucket, **parameters}
    for role in of_type(expanded, "AWS::IAM::Role"):
        policies = role["Properties"].get("ManagedPolicyArns", [])
        for index, arn in enumerate(policies):
            if isinstance(arn, str):
                policies[index] = {"Fn::Sub": arn.replace("arn:aws:", "arn:${AWS::Partition}:")}
    return expanded


def write(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    old = list(folder.iterdir())
    is_release = (folder / "cloudformation.json").exists()
    if old and not is_release:
        raise ReleaseError(f"{folder} holds something other than a release. Name another folder with --out")
    for path in old:
        if ZIP_NAME.fullmatch(path.name):
            path.unlink()
    for name, content in files.items():
        (folder / name).write_bytes(content)
        print(f"{len(content) / 1e6:6.2f} MB  {os.path.relpath(folder / name)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architecture", choices=ELF_MACHINES, default="arm64", help="default: arm64")
    parser.add_argument("--out", type=Path, default=INFRA.parent / "dist", help="default: dist")
    parser.add_argument("--binaries", type=Path, metavar="DIR", help="package DIR/NAME/bootstrap and compile nothing")
    args = parser.parse_args()

    binaries = args.binaries or build(args.architecture)
    templates = {name: read(name) for name in ("template.yaml", "probe.yaml")}
    files: dict[str, bytes] = {}
    for name, template in templates.items():
        files |= package(template, binaries, args.architecture)
        files[name] = yaml.safe_dump(template, sort_keys=False).encode()
    files["cloudformation.json"] = json.dumps(expand(templates["template.yaml"]), indent=1).encode()
    write(args.out, files)


if __name__ == "__main__":
    try:
        main()
    except (ReleaseError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")

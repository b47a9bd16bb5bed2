"""A deployment whose binaries cannot start fails, rolls back, and never reaches a function that does work."""

import zipfile

import pytest
import yaml
from servers import RELEASE, aimed_at, client, ministack, until
from stacks import physical_id, sam_deploy

RISC_V = 243


def read(name):
    return yaml.safe_load((RELEASE / name).read_text())


def functions_of(template):
    return {name: it for name, it in template["Resources"].items() if it["Type"] == "AWS::Serverless::Function"}


@pytest.mark.parametrize("name", ["template.yaml", "probe.yaml"])
def test_each_function_waits_for_a_check_of_its_own_zip(name):
    template = read(name)
    functions = functions_of(template)
    working = [it for it in functions.values() if it["Properties"]["Handler"] != "start-check"]
    assert working
    for function in working:
        check = template["Resources"][function["DependsOn"]]
        checker = check["Properties"]["ServiceToken"]["Fn::GetAtt"][0]
        assert functions[checker]["Properties"]["CodeUri"] == function["Properties"]["CodeUri"]
        assert "VpcConfig" not in functions[checker]["Properties"]
        assert check["Properties"]["Code"] == {"Ref": f"{checker}.Version"}
        assert check["Properties"]["Architecture"] == {"Ref": "Architecture"}
        assert check["Properties"]["ServiceTimeout"] <= 180 and check["DeletionPolicy"] == "Retain"


@pytest.fixture
def for_another_processor(tmp_path):
    """The release's template, with the start of its binary marked as another architecture's."""
    template = read("template.yaml")
    with zipfile.ZipFile(RELEASE / functions_of(template)["SweeperFunction"]["Properties"]["CodeUri"]) as archive:
        binary = archive.open("bootstrap").read(4096)
        with zipfile.ZipFile(tmp_path / "foreign.zip", "w") as foreign:
            foreign.writestr(archive.getinfo("bootstrap"), binary[:18] + bytes([RISC_V]) + binary[19:])
    for function in functions_of(template).values():
        function["Properties"]["CodeUri"] = "foreign.zip"
    template["Resources"]["StartCheck"]["Properties"]["ServiceTimeout"] = 10
    (tmp_path / "foreign.yaml").write_text(yaml.safe_dump(template))
    return tmp_path / "foreign.yaml"


def failed_deployment(aws, template):
    """Returns the stack's status, and the resources that the deployment touched."""
    stacks = client("cloudformation", aws)
    assert sam_deploy(template, aimed_at(aws), template.parent).returncode != 0

    def status():
        status = stacks.describe_stacks(StackName="changeover")["Stacks"][0]["StackStatus"]
        return None if status.endswith("IN_PROGRESS") else status

    ending = until("the rollback", status)
    events = stacks.get_paginator("describe_stack_events").paginate(StackName="changeover").search("StackEvents")
    touched, failed = set(), set()
    for event in events:
        touched.add(event["LogicalResourceId"])
        if event["ResourceStatus"].endswith("FAILED"):
            failed.add(event["LogicalResourceId"])
        if event["LogicalResourceId"] == "changeover" and event["ResourceStatus"] == "UPDATE_IN_PROGRESS":
            break
    assert failed == {"StartCheck"}
    return ending, touched


def test_a_first_deployment_rolls_back(tmp_path, for_another_processor):
    with ministack(tmp_path) as aws:
        status, touched = failed_deployment(aws, for_another_processor)
        assert status == "ROLLBACK_COMPLETE" and not touched & {"Removal", "SweeperFunction"}


def test_an_update_rolls_back_and_leaves_the_working_functions_alone(tmp_path, for_another_processor):
    with ministack(tmp_path) as aws:
        sam_deploy(RELEASE / "template.yaml", aimed_at(aws), tmp_path).check_returncode()

        def code():
            return {it["FunctionName"]: it["CodeSha256"] for it in client("lambda", aws).list_functions()["Functions"]}

        before = code()
        status, touched = failed_deployment(aws, for_another_processor)
        assert status == "UPDATE_ROLLBACK_COMPLETE" and code() == before
        assert physical_id(aws, "SweeperFunction") in before
        assert {name for name in touched if name.endswith("Function")} == {"StartCheckFunction"}

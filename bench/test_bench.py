"""The benchmark's own parts give the right answers, and each peer still runs against the simulator."""

import ansible_peer
import both_peers
import cdk_peer
import fleets
import pytest
import starts
from cloud import ROOT, Scenario, simulate
from limit import least_time, limit
from simulated_time import ended_early


def drain_scenario(name):
    return Scenario.read(ROOT / f"tests/scenarios/drain/{name}.toml")


def test_equal_boots_take_one_boot_for_each_batch():
    assert least_time([120] * 20, batch=4, drain=30) == 5 * (10 + 120) + 30


def test_a_quick_boot_does_not_wait_for_a_slow_one():
    assert least_time([10, 100, 10, 10], batch=2, drain=5) == 10 + 100 + 5


def test_slow_drains_wait_for_a_slot():
    assert least_time([10] * 3, batch=1, drain=100) == 20 + 3 * 100


def test_no_tool_beats_the_limit():
    web, cluster = fleets.web(6, 2), fleets.cluster(6, 2)
    runs = [(web, ansible_peer.roll(web, 1)), (web, simulate(web).result), (cluster, simulate(cluster).result)]
    for scenario, result in runs:
        group = result["groups"]["web"]
        assert (group["outdated"], group["lowest_serving"]) == (0, 6)
        assert limit(scenario.table, result) <= group["replaced_in_seconds"]


def test_cdks_hook_releases_an_instance_at_its_next_poll():
    result = cdk_peer.drain(drain_scenario("cause-unhealthy"), 1)
    [seconds] = result["drains"]["release_seconds"]
    assert result["tasks"]["killed"] == 0 and 0 < seconds < 10.5


def test_cdks_hook_lets_go_of_a_job_that_outlasts_its_drain_time():
    drains = cdk_peer.drain(drain_scenario("long-job"), 1)["drains"]
    assert (drains["timed_out"], drains["longest_seconds"]) == (1, 300)


def test_a_daemons_stop_is_counted_apart_from_that_of_a_task_with_work_to_do():
    scenario = Scenario("", 'service = [{ name = "logs", daemon = true }, { name = "api", count = 1 }]')
    result = {"tasks": {"killed": 4, "stops": [{"family": "logs"}, {"family": "api"}, {"family": "job"}]}}
    assert ended_early(scenario, result) == {"killed": 4, "stopped": 2, "daemons_stopped": 1}


def test_the_peers_operator_goes_back_from_a_bad_image():
    scenario = fleets.bad_image("never joins ECS", 1)
    result = both_peers.roll(scenario, 1)
    group = result["groups"]["web"]
    assert group["originals"] < 30 and result["drains"]["released"] + result["drains"]["timed_out"] > 0
    assert (group["flawed"], group["desired"]) == (0, 30) and group["recovered_in_seconds"] > 0


@pytest.mark.parametrize(("tool", "processes"), [("changeover", 2), ("cdk", 1)])
def test_the_functions_release_an_instance_as_processes_over_https(tool, processes):
    with starts.releasing(tool) as finish:
        assert finish()["processes"] == processes

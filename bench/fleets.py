"""The scenarios that the benchmark rolls."""

from cloud import ROOT, Scenario

UNITS = {"s": 1, "m": 60}
SUCCESS = '"rollouts.0.outcome" = "succeeded"'
NEW_IMAGE = f"""
[[event]]
at = "1m"
do = "update-launch"
group = "web"

[expect]
{SUCCESS}
"tasks.killed" = 0
"""


def seconds(period: str) -> float:
    """Of a duration such as `30s`, or the shortest of a range."""
    shortest = period.split("..")[0]
    return float(shortest[:-1]) * UNITS[shortest[-1]]


def web(instances: int, batch: int, boot: str = "60s..150s", balancer: str = "target-group") -> Scenario:
    text = f"""
[[group]]
name = "web"
desired = {instances}
boot = "{boot}"
balancer = "{balancer}"
deregistration = "30s"
health-check = "ELB"
tags = {{ "changeover:mode" = "roll", "changeover:batch" = "{batch}" }}
"""
    return Scenario(f"{instances:,} behind a {balancer} balancer, batch {batch}, boot {boot}", text + NEW_IMAGE)


def cluster(instances: int, batch: int, api_tasks_each: int = 4) -> Scenario:
    """Each instance has a worker and a daemon besides, and room to take as many tasks again."""
    text = f"""
[[group]]
name = "web"
desired = {instances}
cluster = "prod"
boot = "60s..150s"
cpu = {512 * (api_tasks_each + 1)}
memory = {1024 * (api_tasks_each + 1)}
tags = {{ "changeover:mode" = "roll", "changeover:batch" = "{batch}" }}

[[service]]
name = "api"
cluster = "prod"
count = {instances * api_tasks_each}
start = "20s"
deregistration = "30s"
stop = "10s"

[[service]]
name = "worker"
cluster = "prod"
count = {instances}
start = "20s"
deregistration = "0s"
stop = "60s"

[[service]]
name = "logs"
cluster = "prod"
daemon = true
cpu = 64
memory = 128
start = "20s"
deregistration = "0s"
stop = "10s"
"""
    return Scenario(f"{instances:,} in ECS, batch {batch}", text + NEW_IMAGE)


def scale_in() -> Scenario:
    """Stop times vary, so that no poll can keep step with them."""
    text = """
group = [{ name = "web", desired = 40, min = 0, cluster = "prod", tags = { "changeover:mode" = "drain" } }]
service = [{ name = "api", cluster = "prod", count = 80, deregistration = "30s", stop = "1s..2m" }]
event = [
    { at = "1m", do = "resize", group = "web", desired = 30 },
    { at = "10m", do = "resize", group = "web", desired = 20 },
]
"""
    return Scenario("40 in ECS, less 10 and 10 more", text)


def troubled(share: float) -> Scenario:
    """With this share of each call throttled, and in proportion every other fault."""
    rates = {"throttle": 1, "lost-reply": 0.5, "crash": 0.3, "stale-read": 2}
    rates |= dict.fromkeys(("lose-event", "repeat-event", "delay-event"), 2)
    faults = "".join(f"{fault} = {share * rate:.3f}\n" for fault, rate in rates.items())
    may_give_up = cluster(12, 3).text.replace(SUCCESS, "")
    return Scenario(f"{share:.1%}", f"{may_give_up}\n[faults]\n{faults}")


def idle(groups: int) -> Scenario:
    group = '[[group]]\nname = "web-{}"\ndesired = 10\ntags = {{ "changeover:mode" = "drain" }}\n'
    return Scenario(f"{groups:,} idle groups of 10", "".join(map(group.format, range(groups))))


def thousand() -> Scenario:
    return Scenario.read(ROOT / "bench/scenarios/thousand.toml")


def drains() -> list[Scenario]:
    """The drain tests that allow no task to be killed, but for those that need a command or hook of changeover's."""

    def is_fair(scenario: Scenario) -> bool:
        table = scenario.table
        has_tasks = "service" in table or "task" in table
        has_commands = any(event["do"] == "run" for event in table.get("event", []))
        names_hook = "changeover:hook" in scenario.text
        return table["expect"].get("tasks.killed") == 0 and has_tasks and not has_commands and not names_hook

    return list(filter(is_fair, map(Scenario.read, sorted((ROOT / "tests/scenarios/drain").glob("*.toml")))))

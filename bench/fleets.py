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
SCALE_INS = {1: 30, 10: 20, 20: 10}
SERVICE_COUNTS = (30, 20, 15, 10, 10, 6, 6, 4, 3, 2, 2, 1)
FLAWS = {
    "does not launch": 'flaw = "no-capacity"',
    "fails the balancer": 'flaw = "unhealthy"',
    "never joins ECS": 'flaw = "no-agent"',
    "cannot start a service": 'flaw = "cannot-start:{}"',
    "crashes a service at start-up": 'flaw = "crashes:{}"',
    "crashes a service after 2 minutes": 'flaw = "crashes:{}", after = "2m"',
}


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


def cluster(instances: int, batch: int, api_tasks_each: int = 4, prove_for: str | None = None) -> Scenario:
    """Each instance has a worker and a daemon besides, and room to take as many tasks again."""
    proof = f', "changeover:prove-for" = "{prove_for}"' if prove_for else ""
    text = f"""
[[group]]
name = "web"
desired = {instances}
cluster = "prod"
boot = "60s..150s"
cpu = {512 * (api_tasks_each + 1)}
memory = {1024 * (api_tasks_each + 1)}
tags = {{ "changeover:mode" = "roll", "changeover:batch" = "{batch}"{proof} }}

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
    name = f"{instances:,} in ECS, batch {batch}" + (f", prove-for {prove_for}" if prove_for else "")
    return Scenario(name, text + NEW_IMAGE)


def scale_in(event_delay: str) -> Scenario:
    """Stop times vary, so that no poll can keep step with them. Ten instances are empty, and all but ten go."""
    steps = (f'{{ at = "{at}m", do = "resize", group = "web", desired = {to} }}' for at, to in SCALE_INS.items())
    text = f"""
group = [{{ name = "web", desired = 40, min = 0, cluster = "prod", tags = {{ "changeover:mode" = "drain" }} }}]
service = [{{ name = "api", cluster = "prod", count = 30, deregistration = "30s", stop = "1s..2m" }}]
event = [{", ".join(steps)}]
aws = {{ event-delay = "{event_delay}", cold-start = "200ms..1s" }}
"""
    return Scenario(f"events take {event_delay}", text)


def bad_image(flaw: str, seed: int) -> Scenario:
    """30 instances with default settings, and 12 services. Seeds take turns to hit a large, middling or small one."""
    victim = f"s{(0, 5, 10)[(seed - 1) % 3]}"
    alike = 'cluster = "prod", deregistration = "30s"'
    services = "".join(f'{{ name = "s{at}", count = {count}, {alike} }},' for at, count in enumerate(SERVICE_COUNTS))
    text = f"""
until = "12h"
service = [{services} {{ name = "logs", cluster = "prod", daemon = true, cpu = 64, memory = 128 }}]
event = [{{ at = "1m", do = "update-launch", group = "web", {FLAWS[flaw].format(victim)} }}]

[[group]]
name = "web"
desired = 30
cluster = "prod"
boot = "60s..150s"
balancer = "target-group"
health-check = "ELB"
tags = {{ "changeover:mode" = "roll" }}
"""
    return Scenario(flaw, text)


def troubled(share: float) -> Scenario:
    """With this share of each call throttled, and in proportion every other fault."""
    rates = {"throttle": 1, "lost-reply": 0.5, "crash": 0.3, "stale-read": 2}
    rates |= dict.fromkeys(("lose-event", "repeat-event", "delay-event"), 2)
    faults = "".join(f"{fault} = {share * rate:.3f}\n" for fault, rate in rates.items())
    may_give_up = cluster(12, 3).text.replace(SUCCESS, "")
    return Scenario(f"{share:.1%}", f"{may_give_up}\n[faults]\n{faults}")


def idle(groups: int) -> Scenario:
    """With a high rate limit, since a real process sweeps beside the simulator's own, and the served clock lags."""
    group = '[[group]]\nname = "web-{}"\ndesired = 10\ntags = {{ "changeover:mode" = "drain" }}\n'
    text = "aws = { auto-scaling-rate = 1000 }\n" + "".join(map(group.format, range(groups)))
    return Scenario(f"{groups:,} idle groups of 10", text)


def thousand() -> Scenario:
    return Scenario.read(ROOT / "bench/scenarios/thousand.toml")


def drains() -> list[Scenario]:
    return list(map(Scenario.read, sorted((ROOT / "tests/scenarios/drain").glob("*.toml"))))


def idle_accounts() -> list[Scenario]:
    names = ("ten-idle-groups", "busy-account", "busy-account-draining")
    return [Scenario.read(ROOT / f"tests/scenarios/stack/{name}.toml") for name in names]

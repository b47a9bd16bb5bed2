"""Python loads this at its start if the folder is on PYTHONPATH, which is how Ansible's module gets the clock."""

import os

from clock import Clock, take_over

CLOCK = Clock(os.environ["BENCH_CLOCK_URL"])
PATCHES = take_over(CLOCK, CLOCK.sleep)

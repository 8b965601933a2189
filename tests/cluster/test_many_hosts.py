import json
import subprocess
import sys
from pathlib import Path

import network
import pytest

pytestmark = pytest.mark.hosts


def test_connections_grow_with_the_hosts_that_have_mail_for_one_another():
    if network.obstacle():
        pytest.skip(network.obstacle())
    folder = Path(__file__).parent
    lines = subprocess.check_output([folder / "inside", sys.executable, folder / "many_hosts.py", "20"]).splitlines()
    to_the_next, to_all = map(json.loads, lines)
    assert to_all["workers"] == to_all["connections of the driver"] == 20
    assert to_all["most connections of a worker"] == 1 + 2 * 19
    assert to_the_next["most connections of a worker"] == 3  # with the leader, the member before it, and the next

import os

from streamfilter.cli import PRESETS
from streamfilter.commands import compile as command
from streamfilter.documents import load_yaml
from streamfilter.hmm.sensors import TYPES
from tests.support.processes import ROOT, cli, eventually


def test_no_preset_compiles_anything_afterwards(broker, launch, tmp_path):
    def kernels():
        return sorted((tmp_path / "cache").rglob("*.nbc"))

    assert command._SENSORS.keys() == TYPES.keys()
    # As in the image. Kernels are cached by processor, so none of the other tests' will do.
    settings = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_CPU_NAME": "generic"}
    environment = os.environ | settings | {"NUMBA_CPU_FEATURES": ""}
    cli("compile", env=environment)
    compiled, filters = kernels(), {}
    for preset in set(PRESETS) - {"umbrella", "weather", "occupancy"}:
        filters |= load_yaml(ROOT / f"config/{preset}.yaml")["filters"]
    daemon = launch({"broker": broker.url, "filters": filters}, env=environment)
    cli("simulate", daemon.path, "--steps", 3, "--interval", "10ms")
    eventually(lambda: daemon.metric("messages_total", filter="pumps") == 9)
    assert (daemon.stop(), kernels()) == (0, compiled)

"""Home Assistant's real core and MQTT integration, run by its own Python.

Arguments: the broker's port, a folder, and a file of automations. It keeps its entities' states in
`states.json` there, and calls each service that is written to its input as a line of JSON.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path
from unittest.mock import AsyncMock, MagicMock

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.setup import async_setup_component
from homeassistant.util.yaml import load_yaml


async def main(port, folder, automations):
    logging.basicConfig(level=logging.WARNING)
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.http = MagicMock(async_register_static_paths=AsyncMock())
    hass.config.components.update({"http", "file_upload"})
    await async_setup_component(hass, "homeassistant", {})
    notified = []
    hass.services.async_register("notify", "notify", lambda call: notified.append(dict(call.data)))
    await async_setup_component(hass, "automation", {"automation": load_yaml(automations)})
    await hass.async_start()
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    answers = {"broker": "127.0.0.1", "port": int(port)}
    if "other_settings" in flow["data_schema"].schema:
        answers["other_settings"] = {"set_client_cert": False, "set_ca_cert": "off"}
    done = await hass.config_entries.flow.async_configure(flow["flow_id"], answers)
    assert done["type"] == "create_entry", done
    asking = None
    while True:
        asking = asking or hass.async_add_executor_job(sys.stdin.readline)
        if asking.done():
            await hass.services.async_call(*json.loads(asking.result()))
            asking = None
        states = {state.entity_id: state.state for state in hass.states.async_all()}
        draft = Path(folder, "states.draft")
        draft.write_text(json.dumps(states | {"notified": notified}))
        draft.replace(draft.with_suffix(".json"))
        await asyncio.sleep(0.1)


asyncio.run(main(*sys.argv[1:]))

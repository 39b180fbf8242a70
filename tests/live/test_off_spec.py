import asyncio

import pytest
from asyncua import Client, ua

import stgraph
from tests.plants import tank, tank_history
from tests.services import query, scripted


def test_the_chance_of_going_off_spec_is_published_as_it_is_recorded(tmp_path):
    model = stgraph.train(tank(sensors={"level": {"spec": [None, 100.2], "horizon": 4}}), tank_history(), "ridge")

    async def published(url):
        async with Client(url, timeout=60) as client, asyncio.timeout(120):
            space = await client.get_namespace_index("urn:stgraph:results")
            node = client.get_node(ua.NodeId("Sensors/level/POffSpec", space))
            while (chances := (await node.read_data_value(raise_on_bad_status=False)).Value.Value) is None:
                await asyncio.sleep(0.05)
            return chances

    with scripted(tmp_path, model=model, goal=None, write=(), opcua_port=0) as live:
        chances = asyncio.run(published(live.addresses.opcua))
    assert len(chances) == 4
    assert 0.01 < min(chances) <= max(chances) < 0.99
    assert chances == pytest.approx(query(live.record, "SELECT * FROM off_spec ORDER BY step").p_off_spec.tolist())

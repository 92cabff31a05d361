import numpy as np

from ntlstream.config.schema import Config
from ntlstream.records import Polled, Rows
from ntlstream.sources.payloads import parser_for
from ntlstream.sources.payloads.decode import MessageDecoder
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.stream.grid import Grid
from ntlstream.times import MINUTE
from tests.plants import START


def test_a_dead_devices_bare_values_go_missing_and_a_steady_tag_of_a_live_one_is_held(tmp_path):
    source = {"mqtt": {"host": "unused", "topics": ["#"]}, "payload": "value"}
    config = Config.model_validate(
        {"plant": "p", "period": "1m", "state_dir": tmp_path, "source": source}
    )
    decoder = MessageDecoder(config, "mqtt", parser_for(config.source, tmp_path), live=True)
    grid, parts = Grid(config), []
    for minute in range(300):
        now, topics = START + minute * MINUTE, ["a/flow"]
        topics += ["a/setpoint"] * (minute == 0) + ["b/flow", "b/level"] * (minute < 200)
        for topic in topics:
            message = RawMessage(b"%d" % minute, topic.encode(), now // 1000)
            readings, _ = decoder.decode([message], now, now)
            parts.append(grid.feed([readings, Polled(now, MINUTE // len(topics), {"mqtt"})])[0])
    rows = Rows.concat(parts).with_tags(("a/flow", "a/setpoint", "b/flow", "b/level"))
    assert not np.isnan(rows.values[:200]).any()
    assert np.isnan(rows.values[-1]).tolist() == [False, False, True, True]

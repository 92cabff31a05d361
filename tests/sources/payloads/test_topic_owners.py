"""Several MQTT topics that bring one name, under the least settings."""

import json

import pytest

from ntlstream.config.load import load_config
from ntlstream.sources.intake import Intake
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.source import StoredState
from tests.messages import T0

DAY_SECONDS = 86_400
BODIES = {
    "json": lambda time, value: {"time": time, "rpm": value},
    "reading": lambda time, value: {"time": time, "tag": "rpm", "value": value},
    "kepware": lambda time, value: {"values": [{"id": "rpm", "v": value, "t": 1000 * time}]},
    "{format: value, names: short}": lambda time, value: value,
}


class Plant:
    def __init__(self, folder, payload="json", batch=1, topics="plant/#"):
        source = f"{{mqtt: {{host: h, topics: ['{topics}']}}, payload: {payload}}}"
        (path := folder / "plant.yaml").write_text(f"plant: p\nperiod: 1s\nsource: {source}")
        self._intake, self._batch = Intake(load_config(path), StoredState()), batch
        self._intake.expect(["mqtt"])
        self._body, self.rejections = BODIES[payload], []

    def read(self, sent):
        """Each tag's values, from a device, a second and a value or a row for each message."""
        messages, values = [], {}
        for device, second, value in sent:
            time = T0 + second
            body = {"time": time, **value} if isinstance(value, dict) else self._body(time, value)
            key = f"plant/{device}/rpm".encode()
            messages.append(RawMessage(json.dumps(body).encode(), key, 1000 * time))
        for start in range(0, len(messages), self._batch):
            readings, rejected = self._intake.decode({"mqtt": messages[start:][: self._batch]})
            self.rejections += rejected
            for each in readings:
                for tag, value in zip(each.tag, each.value.tolist(), strict=True):
                    values.setdefault(each.tags[tag], []).append(value)
        return values


def alone(device, seconds):
    return [(device, second, second) for second in seconds]


def both(seconds):
    return [each for at in seconds for each in (("p", at, at), ("q", at, -1))]


@pytest.mark.parametrize("batch", [1, 3, 100])
@pytest.mark.parametrize("payload", BODIES)
def test_a_second_device_is_rejected_with_the_way_out(tmp_path, payload, batch):
    plant = Plant(tmp_path, payload, batch)
    assert plant.read(alone("p", range(9)) + both(range(9, 20))) == {"rpm": list(range(20))}
    assert sum(each.count for each in plant.rejections) == 11
    detail = plant.rejections[0].detail
    assert 'plant/p/rpm and plant/q/rpm both bring "rpm"' in detail
    assert f"source.payload.names: {'full' if 'short' in payload else 'topic'}" in detail


@pytest.mark.parametrize("batch", [1, 3, 100])
@pytest.mark.parametrize("payload", BODIES)
def test_a_publisher_that_moves_keeps_its_tags(tmp_path, payload, batch):
    plant = Plant(tmp_path, payload, batch)
    sent = alone("p", range(9)) + alone("q", range(9, 20)) + alone("p", range(20, 30))
    assert (plant.read(sent), plant.rejections) == ({"rpm": list(range(30))}, [])


@pytest.mark.parametrize("order", ["pq", "qp"])
def test_a_publisher_may_send_to_both_topics_while_it_moves(tmp_path, order):
    plant, twice = Plant(tmp_path), [(device, at, at) for at in range(3, 9) for device in order]
    values = plant.read(alone("p", range(3)) + twice + alone("q", range(9, 12)))
    assert (set(values["rpm"]), plant.rejections) == (set(range(12)), [])


def test_many_devices_whose_stamps_differ_are_found_in_their_second_round(tmp_path):
    plant = Plant(tmp_path)
    plant.read([(device, device, device) for device in range(50)])
    sent = [(device, 50 * turn + device, device) for turn in (1, 2) for device in range(50)]
    assert plant.read(sent) == {"rpm": [0, 0]}


def test_topics_with_distinct_tags_may_share_words_nulls_and_labels(tmp_path):
    plant = Plant(tmp_path)
    p, q = {"a": 1, "b": None, "who": "p", "label": 0}, {"a": None, "b": 2, "who": "q", "label": 1}
    sent = [each for at in range(5) for each in (("p", at, p), ("q", at, q))]
    assert (plant.read(sent), plant.rejections) == ({"a": [1] * 5, "b": [2] * 5}, [])


def test_neither_the_owners_silence_nor_a_restart_hands_its_tag_over(tmp_path):
    (plant := Plant(tmp_path)).read(both(range(3)))
    assert plant.read(alone("q", range(3, 9))) == {}
    assert Plant(tmp_path).read(alone("q", [9]) + both([10])) == {"rpm": [10]}
    assert Plant(tmp_path, topics="plant/q/#").read(alone("q", [11])) == {"rpm": [11]}


def test_what_is_left_of_a_topic_that_is_no_longer_wanted_owns_nothing(tmp_path):
    (plant := Plant(tmp_path, topics="plant/q/#")).read(both(range(3)))
    assert plant.read(both([3]) + alone("q", [4])) == {"rpm": [-1, 4]}


def test_a_publisher_may_move_again_a_day_after_the_other_has_stopped(tmp_path):
    (plant := Plant(tmp_path)).read(both(range(3)) + alone("p", [3, 4 + DAY_SECONDS]))
    assert plant.read([("r", 5 + DAY_SECONDS, 7)]) == {"rpm": [7]}

"""What an engineer would write in place of ntlstream."""

import json
import sys
import urllib.request
from collections.abc import Callable, Iterator
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from river import anomaly, compose, preprocessing

Model = Callable[[dict[str, float]], float]  # scores a row, then learns from it


def river_model() -> Model:
    """As river's documentation writes it."""
    model: Any = compose.Pipeline(preprocessing.MinMaxScaler(), anomaly.HalfSpaceTrees(seed=0))

    def score(row: dict[str, float]) -> float:
        found = model.score_one(row)
        model.learn_one(row)
        return float(found)

    return score


def tuned_river_model() -> Model:
    scaler: Any = preprocessing.MinMaxScaler()
    trees: Any = anomaly.HalfSpaceTrees(seed=0)

    def score(row: dict[str, float]) -> float:
        scaler.learn_one(row)
        scaled = scaler.transform_one(row)
        found = trees.score_one(scaled)
        trees.learn_one(scaled)
        return float(found)

    return score


def messages(broker: str, topic: str) -> Iterator[bytes]:
    with KafkaConsumer(bootstrap_servers=broker) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        consumer.seek_to_beginning()
        while True:
            for records in consumer.poll(timeout_ms=1000).values():
                yield from (record.value for record in records)


def scores(broker: str, topic: str) -> Iterator[float]:
    score = river_model()
    for message in messages(broker, topic):
        row = json.loads(message)
        del row["time"]
        yield score(row)


def scores_of_readings(broker: str, topic: str) -> Iterator[float]:
    """A row is scored once, when a reading with another stamp comes. No stamp is parsed."""
    score, row, stamp = river_model(), dict[str, float](), None
    for message in messages(broker, topic):
        reading = json.loads(message)
        if row and reading["time"] != stamp:
            yield score(row)
        stamp, row[reading["tag"]] = reading["time"], reading["value"]


def relay(broker: str, topic: str, url: str) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for message in messages(broker, topic):
        opener.open(url, message).close()


if __name__ == "__main__":
    relay(*sys.argv[1:])

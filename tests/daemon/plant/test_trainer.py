import asyncio

from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.daemon.plant.trainer import Trainer
from ntlstream.daemon.plant.worker import Progress
from tests.clocks import ManualClock


def test_a_model_trained_by_hand_ends_a_failure_to_train(intake, config_path):
    trainer = Trainer(intake, config_path, Runtime(ManualClock()))
    trainer.failure = "too few rows"
    trainer.record(Progress([], True, None, ()))
    assert trainer.failure
    trainer.record(Progress([], True, "m1", ()))
    assert trainer.failure is None


async def test_a_training_is_known_to_run_until_its_process_ends(intake, config_path):
    trainer = Trainer(intake, config_path, Runtime(ManualClock()))
    config_path.write_text("plant: [")  # so that it ends at once
    training = asyncio.create_task(trainer._train("feedback"))
    await asyncio.sleep(0)
    assert trainer.running == "feedback"
    await training
    assert (trainer.running, bool(trainer.failure)) == (None, True)

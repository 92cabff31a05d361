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

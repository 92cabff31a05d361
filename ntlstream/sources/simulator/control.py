"""The plant's controllers. They know the process only through the readings that they are given."""

from ntlstream.sources.simulator.tags import ACTUATORS

INPUTS = ("LIT101", "LIT301", "LIT401", "LIT601", "LIT602", "AIT202", "AIT402", "DPIT301", "FIT502")

_BACKWASH_AT = 26.0  # kPa across the ultrafilter
_BACKWASH_LASTS = 90.0  # seconds
_BACKWASH_EVERY = 300.0  # seconds, at the most often


class Control:
    """`drive` holds what is asked of every actuator, with the acid dose and the pump's speed."""

    def __init__(self, step: float) -> None:
        self._step = step
        self._since_backwash = _BACKWASH_EVERY
        self._wanted = dict.fromkeys(("raw", "filtrate", "feed"), 1.0)
        self.drive = dict.fromkeys(ACTUATORS, 0.0) | {"acid": 2.0, "speed": 75.0}

    def scan(self, read: dict[str, float]) -> None:
        drive, wanted = self.drive, self._wanted
        drive["MV101"] = _fill(drive["MV101"], read["LIT101"], 500, 800)

        wanted["raw"] = _fill(wanted["raw"], read["LIT301"], 750, 1000)
        dosing = wanted["raw"] if read["LIT101"] > 250 else 0.0
        drive["P101"] = drive["MV201"] = drive["P203"] = drive["P205"] = dosing
        acid = drive["acid"] + dosing * self._step * 0.012 * (read["AIT202"] - 7.2)
        drive["acid"] = min(max(acid, 0.0), 5.0)

        self._since_backwash += self._step
        if read["DPIT301"] > _BACKWASH_AT and self._since_backwash >= _BACKWASH_EVERY:
            self._since_backwash = 0.0
        washing = float(self._since_backwash < _BACKWASH_LASTS)
        drive["P602"] = drive["MV301"] = drive["MV303"] = washing
        wanted["filtrate"] = _fill(wanted["filtrate"], read["LIT401"], 800, 1000)
        filtering = wanted["filtrate"] if read["LIT301"] > 250 and not washing else 0.0
        drive["P301"] = drive["MV302"] = filtering

        wanted["feed"] = 1 - _fill(1 - wanted["feed"], read["LIT401"], 250, 400)
        running = drive["P401"] = drive["UV401"] = drive["P501"] = wanted["feed"]
        drive["P403"] = running * (1 - _fill(1 - drive["P403"], read["AIT402"], 160, 200))

        # A cascade: the product tank's level sets the permeate flow, which sets the pump's speed.
        permeate = min(max(1.05 + 0.003 * (700 - read["LIT601"]), 0.5), 1.6)
        speed = drive["speed"] + running * self._step * 0.4 * (permeate - read["FIT502"])
        drive["speed"] = min(max(speed, 40.0), 100.0)
        drive["MV601"] = _fill(drive["MV601"], read["LIT602"], 700, 900)


def _fill(was: float, reading: float, low: float, high: float) -> float:
    """On below `low`, off above `high`, and unchanged between them."""
    return 1.0 if reading < low else 0.0 if reading > high else was

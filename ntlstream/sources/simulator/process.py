"""The water, the tanks and the membranes: what really happens, whatever the sensors say."""

from math import exp, sqrt
from typing import NamedTuple

TANK_AREA = 1.5  # m²
OVERFLOW = 1300.0  # mm
_SUCTION = 100.0  # mm; below this a pump draws air and loses flow


class Disturbance(NamedTuple):
    """A stationary first-order random process."""

    mean: float
    deviation: float
    memory: float  # seconds


# In the order in which `Process.advance` takes them.
DISTURBANCES = (
    Disturbance(3.4, 0.12, 600),  # what the main delivers through an open valve, m³/h
    Disturbance(260, 7, 3000),  # raw conductivity, µS/cm
    Disturbance(8.0, 0.07, 2400),  # raw pH
    Disturbance(1.0, 0.2, 1800),  # turbidity, relative
    Disturbance(27.0, 0.5, 3600),  # water temperature, °C
    Disturbance(1.05, 0.14, 700),  # consumers' demand, m³/h
)


class Process:
    """`state` holds every sensor's true value. Flows are m³/h and levels are mm."""

    def __init__(self, step: float) -> None:
        self._step = step
        self._rise = step / 3600 / TANK_AREA * 1000  # mm a step for each m³/h
        self._pipe = 1 - exp(-step / 4)  # flows follow pumps and valves within seconds
        self._probe = 1 - exp(-step / 45)  # mixing and an analyser's own lag
        self._fouling = 0.0
        self._chlorine = 1.0  # in the reverse osmosis feed tank, relative
        self._salt = 270.0  # conductivity there
        self.state = {
            **dict.fromkeys(("FIT101", "FIT201", "FIT202", "FIT301", "FIT601", "DPIT301"), 0.0),
            **dict.fromkeys(("FIT401", "FIT502", "FIT503", "FIT602", "PIT501", "PIT503"), 0.0),
            **{"LIT101": 650.0, "LIT301": 900.0, "LIT401": 900.0, "LIT601": 700.0, "LIT602": 800.0},
            **{"AIT201": 270.0, "AIT202": 7.2, "AIT203": 450.0, "AIT402": 180.0, "AIT504": 8.0},
            **{"SIT501": 75.0, "TIT501": 27.0},
        }

    def advance(self, drive: dict[str, float], outside: list[float]) -> None:
        """One step with the actuators as in `drive` and the disturbances as in `outside`."""
        supply, conductivity, ph, turbidity, temperature, demand = outside
        self._intake(drive, supply)
        self._dosing(drive, conductivity, ph)
        self._ultrafiltration(drive, turbidity, temperature)
        self._reverse_osmosis(drive, temperature)
        s = self.state
        s["FIT602"] += self._pipe * (max(demand, 0) * _suction(s["LIT601"]) - s["FIT602"])
        self._balance("LIT101", s["FIT101"] - s["FIT201"])
        self._balance("LIT301", s["FIT201"] - s["FIT301"])
        self._balance("LIT401", s["FIT301"] - s["FIT401"])
        self._balance("LIT601", s["FIT502"] - s["FIT602"])
        self._balance("LIT602", s["FIT503"] * drive["MV601"] - s["FIT601"])

    def _balance(self, tank: str, net_flow: float) -> None:
        level = self.state[tank] + self._rise * net_flow
        self.state[tank] = 0.0 if level < 0 else OVERFLOW if level > OVERFLOW else level

    def _intake(self, drive: dict[str, float], supply: float) -> None:
        s = self.state
        s["FIT101"] += self._pipe * (supply * drive["MV101"] - s["FIT101"])
        # A centrifugal pump delivers a little less against a higher level.
        pumped = (2.5 + 2e-4 * (s["LIT101"] - s["LIT301"])) * _suction(s["LIT101"])
        s["FIT201"] += self._pipe * (pumped * drive["P101"] * drive["MV201"] - s["FIT201"])

    def _dosing(self, drive: dict[str, float], conductivity: float, ph: float) -> None:
        s = self.state
        s["FIT202"] += self._pipe * (drive["acid"] * drive["P203"] - s["FIT202"])
        flow = s["FIT201"]
        if flow > 0.2:  # the analysers sit in the line, and see new water only while it flows
            acid = s["FIT202"] / flow
            renewal = self._probe * flow / 2.5
            s["AIT201"] += renewal * (conductivity + 14 * acid - s["AIT201"])
            s["AIT202"] += renewal * (ph - acid - s["AIT202"])
            # Hypochlorite oxidises more strongly in more acid water.
            orp = 250 + 200 * drive["P205"] - 55 * (s["AIT202"] - 7.2)
            s["AIT203"] += renewal * (orp - s["AIT203"])

    def _ultrafiltration(
        self, drive: dict[str, float], turbidity: float, temperature: float
    ) -> None:
        s = self.state
        resistance = (1 + self._fouling) * (1 - 0.022 * (temperature - 27))
        pumped = 2.45 / (0.85 + 0.15 * resistance) * _suction(s["LIT301"])
        s["FIT301"] += self._pipe * (pumped * drive["P301"] * drive["MV302"] - s["FIT301"])
        washing = drive["P602"] * drive["MV301"] * drive["MV303"] * _suction(s["LIT602"])
        s["FIT601"] += self._pipe * (4.2 * washing - s["FIT601"])
        s["DPIT301"] = 8 * resistance * s["FIT301"]
        self._fouling += self._step * 1.1e-4 * max(turbidity, 0) * s["FIT301"]
        self._fouling *= exp(-self._step * s["FIT601"] / 100)
        # The two tanks downstream of dosing are taken as one stirred volume.
        renewal = self._step * s["FIT301"] / 3600 / 2.7
        self._salt += renewal * (s["AIT201"] - self._salt)
        self._chlorine += renewal * ((s["AIT203"] - 250) / 200 - self._chlorine)

    def _reverse_osmosis(self, drive: dict[str, float], temperature: float) -> None:
        s = self.state
        s["TIT501"] += self._probe * (temperature - s["TIT501"])
        s["SIT501"] += self._pipe * (drive["speed"] * drive["P501"] - s["SIT501"])
        fed = drive["P401"] * _suction(s["LIT401"])
        pressure = s["PIT501"] = 1500 * (s["SIT501"] / 100) ** 2 * fed
        permeability = 1.5e-3 * (1 + 0.03 * (s["TIT501"] - 27))
        s["FIT502"] = permeability * max(pressure - 0.45 * self._salt, 0)
        s["FIT503"] = 0.0165 * sqrt(pressure)
        s["FIT401"] = s["FIT502"] + s["FIT503"]
        s["PIT503"] = max(pressure - 22 * s["FIT401"] ** 2, 0)
        # Salt passes at a steady rate, so less permeate is saltier permeate.
        s["AIT504"] += self._probe * (0.04 * self._salt / (0.3 + s["FIT502"]) - s["AIT504"])
        orp = 150 + self._chlorine * (200 - 130 * drive["UV401"]) - 85 * drive["P403"]
        s["AIT402"] += self._probe / 8 * (orp - s["AIT402"])


def _suction(level: float) -> float:
    return 1.0 if level > _SUCTION else level / _SUCTION

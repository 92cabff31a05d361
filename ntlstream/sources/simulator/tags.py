"""The simulated plant's instruments. A name's first digit is its stage."""

from typing import NamedTuple


class TagInfo(NamedTuple):
    unit: str | None
    description: str


class Sensor(NamedTuple):
    noise: float  # the standard deviation
    resolution: float


_LEVEL = ("mm", Sensor(0.8, 0.1))
_FLOW = ("m³/h", Sensor(0.008, 0.001))
_ORP = ("mV", Sensor(0.7, 0.1))
_PRESSURE = ("kPa", Sensor(1.5, 0.1))
_STATE = (None, None)  # 1 is open or running

_INSTRUMENTS: dict[str, tuple[str, str | None, Sensor | None]] = {
    "FIT101": ("Raw water inflow", *_FLOW),
    "LIT101": ("Raw water tank level", *_LEVEL),
    "MV101": ("Raw water inlet valve", *_STATE),
    "P101": ("Raw water pump", *_STATE),
    "P102": ("Raw water pump, standby", *_STATE),
    "FIT201": ("Flow through dosing", *_FLOW),
    "FIT202": ("Acid dose", "L/h", Sensor(0.01, 0.001)),
    "AIT201": ("Conductivity after dosing", "µS/cm", Sensor(0.4, 0.1)),
    "AIT202": ("pH after dosing", "pH", Sensor(0.006, 0.01)),
    "AIT203": ("ORP after dosing", *_ORP),
    "MV201": ("Dosing line valve", *_STATE),
    "P203": ("Acid dosing pump", *_STATE),
    "P204": ("Acid dosing pump, standby", *_STATE),
    "P205": ("Hypochlorite dosing pump", *_STATE),
    "LIT301": ("Ultrafiltration feed tank level", *_LEVEL),
    "FIT301": ("Ultrafiltration flow", *_FLOW),
    "DPIT301": ("Pressure across the ultrafilter", "kPa", Sensor(0.08, 0.01)),
    "MV301": ("Backwash inlet valve", *_STATE),
    "MV302": ("Filtrate valve", *_STATE),
    "MV303": ("Backwash drain valve", *_STATE),
    "P301": ("Ultrafiltration feed pump", *_STATE),
    "P302": ("Ultrafiltration feed pump, standby", *_STATE),
    "LIT401": ("Reverse osmosis feed tank level", *_LEVEL),
    "FIT401": ("Flow through dechlorination", *_FLOW),
    "AIT402": ("ORP after dechlorination", *_ORP),
    "P401": ("Dechlorination feed pump", *_STATE),
    "P402": ("Dechlorination feed pump, standby", *_STATE),
    "P403": ("Bisulphite dosing pump", *_STATE),
    "UV401": ("Ultraviolet dechlorinator", *_STATE),
    "P501": ("High-pressure pump", *_STATE),
    "SIT501": ("High-pressure pump speed", "%", Sensor(0.05, 0.1)),
    "TIT501": ("Membrane feed temperature", "°C", Sensor(0.02, 0.01)),
    "PIT501": ("Membrane feed pressure", *_PRESSURE),
    "PIT503": ("Concentrate pressure", *_PRESSURE),
    "FIT502": ("Permeate flow", *_FLOW),
    "FIT503": ("Concentrate flow", *_FLOW),
    "AIT504": ("Permeate conductivity", "µS/cm", Sensor(0.04, 0.01)),
    "LIT601": ("Product tank level", *_LEVEL),
    "LIT602": ("Backwash tank level", *_LEVEL),
    "FIT601": ("Backwash flow", *_FLOW),
    "FIT602": ("Product flow to consumers", *_FLOW),
    "MV601": ("Backwash tank fill valve", *_STATE),
    "P602": ("Backwash pump", *_STATE),
}

TAGS = {name: TagInfo(unit, text) for name, (text, unit, _) in _INSTRUMENTS.items()}
SENSORS = {name: sensor for name, (_, _, sensor) in _INSTRUMENTS.items() if sensor}
ACTUATORS = tuple(name for name in TAGS if name not in SENSORS)

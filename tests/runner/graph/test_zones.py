from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from runner.graph.state import StateSchema


@dataclass
class Slot:
    at: datetime


class Booking(BaseModel):
    slot: Slot


def test_a_time_inside_a_dataclass_keeps_its_zone():
    schema, zone = StateSchema(Booking), ZoneInfo("Europe/London")
    assert schema.load(schema.store({"slot": Slot(datetime(2030, 3, 30, tzinfo=zone))})).slot.at.tzinfo == zone

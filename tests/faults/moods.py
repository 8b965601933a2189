"""A program whose values a checkpoint pickles. The one in format_1_pickles/ is of this code, so it cannot change."""

import enum
from dataclasses import dataclass

import pregel_dataflow as pregel


class Mood(enum.Enum):
    CALM = "calm"
    CROSS = "cross"


@dataclass
class Person:
    mood: Mood
    heard: dict[str, int]


class Moods(pregel.Program[Person, Mood]):
    def initial_value(self, vertex):
        return Person(Mood.CROSS if vertex.id == "v0" else Mood.CALM, {})

    def compute(self, vertex, messages):
        for mood in messages:
            vertex.value.mood, vertex.value.heard[mood.value] = mood, vertex.superstep
        if vertex.superstep < 4:
            vertex.send_to_neighbors(vertex.value.mood)
        vertex.vote_to_halt()

"""Masking stored values: those that are marked, and copies of them anywhere else."""

from collections.abc import Iterator

from runner.graph.changes import Changes
from runner.graph.encoding import Json
from runner.graph.sensitive import NOTHING, Marks
from runner.masking.texts import MASK, Phrases


class Mask:
    """It `learn`s one run's sensitive values, and then hides them wherever they are."""

    def __init__(self) -> None:
        self._phrases = Phrases()

    def __bool__(self) -> bool:
        return bool(self._phrases)

    def learn(self, marks: Marks, value: Json) -> None:
        for found in _marked(marks, value):
            self._phrases.add(str(found))

    def learn_changes(self, marks: Marks, changes: Changes) -> None:
        for key, change in changes.items():
            if inner := marks.field(key):
                if "edit" in change:
                    self.learn_changes(inner, change["edit"])
                else:
                    self.learn(inner, change.get("set", change.get("append")))

    def text(self, text: str) -> str:
        return self._phrases.mask(text) if self else text

    def value(self, value: Json, marks: Marks = NOTHING) -> Json:
        if value is None or value == "" or not (marks or self):
            return value
        if _is_hidden(marks, value):
            return MASK
        if isinstance(value, dict):
            return self.fields(value, marks)
        if isinstance(value, list):
            return [self.value(item, marks.each if marks else marks) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return value if isinstance(value, bool) or self.text(str(value)) == str(value) else MASK

    def fields(self, values: dict[str, Json], marks: Marks) -> dict[str, Json]:
        """Like `value`, but a state or a tool's arguments keep their names even if all of them are hidden."""
        return self._keyed(
            {key: self.value(item, marks.field(key) if marks else marks) for key, item in values.items()}
        )

    def changes(self, changes: Changes, marks: Marks) -> Changes:
        if not (marks or self):
            return changes
        return self._keyed({key: self._change(change, marks.field(key)) for key, change in changes.items()})

    def _change(self, change: dict[str, Json], marks: Marks) -> dict[str, Json]:
        if "edit" in change:  # its keys are part of the value
            return {"set": MASK} if marks.whole else {"edit": self.changes(change["edit"], marks)}
        return change if "drop" in change else {verb: self.value(value, marks) for verb, value in change.items()}

    def _keyed(self, values: dict[str, Json]) -> dict[str, Json]:
        shown: dict[str, Json] = {}
        for key, value in values.items():
            masked = self.text(key)
            shown[f"{masked} {len(shown) + 1}" if masked in shown else masked] = value
        return shown


def _is_hidden(marks: Marks, value: Json) -> bool:
    """Marked, or not of the shape that would tell which part of it is."""
    if not marks:
        return False
    return marks.whole or not (isinstance(value, dict) or (isinstance(value, list) and bool(marks.each)))


def _marked(marks: Marks, value: Json) -> Iterator[object]:
    if not marks or value is None or isinstance(value, bool):
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _marked(marks.field(key), item)
    elif isinstance(value, list):
        for item in value:
            yield from _marked(marks.each or marks, item)
    else:
        yield value

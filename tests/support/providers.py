"""A provider in the test's own process, whose ledger no crash of the engine touches."""

from datetime import timedelta
from decimal import Decimal

from runner import Call, NotFound, effect

KINDS = {
    "keys": {"keys": True, "look_up": False},
    "keys and look-up": {"keys": True, "look_up": True},
    "look-up": {"keys": False, "look_up": True},
    "neither": {"keys": False, "look_up": False},
}


class Bank:
    def __init__(self, *, keys, look_up, **options):
        self.ledger = []  # (key, amount)
        self.sends = []
        self.remembered = {}
        self.visible = True
        self.before, self.after = [], []  # each is called or raised at one send

        @effect(key_lifetime=timedelta(hours=24) if keys else None, **options)
        def pay(call: Call, amount: Decimal) -> str:
            self.sends.append(call.key)
            _happen(self.before)
            if not (keys and call.key in self.remembered):
                self.ledger.append((call.key, amount))
                self.remembered[call.key] = f"receipt {len(self.ledger)}"
            _happen(self.after)
            return self.remembered[call.key]

        def find(call: Call, amount: Decimal) -> str:
            for number, (key, _) in enumerate(self.ledger, 1):
                if key == call.key and self.visible:
                    return f"receipt {number}"
            raise NotFound

        self.pay = pay
        if look_up:
            pay.reconcile(find)


def _happen(events):
    event = events.pop(0) if events else None
    if isinstance(event, BaseException):
        raise event
    if event:
        event()

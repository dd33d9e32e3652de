from decimal import Decimal

import pytest

from runner import money


@pytest.mark.parametrize(
    ("amount", "currency", "shown", "units"),
    [
        ("64.5", "GBP", "£64.50", 6450),
        ("77183.60", "GBP", "£77,183.60", 7718360),
        ("500", "JPY", "¥500", 500),
        ("10.45", "HUF", "HUF10.45", 1045),
        ("1.234", "KWD", "KWD1.234", 1234),
    ],
)
def test_an_amount_keeps_its_currency_s_places(amount, currency, shown, units):
    assert money.display(Decimal(amount), currency) == shown
    assert money.to_minor(Decimal(amount), currency) == units
    assert money.from_minor(units, currency) == Decimal(amount)


def test_an_amount_that_does_not_fit_is_never_rounded():
    assert money.display(Decimal("1.005"), "GBP") == "1.005 GBP"
    with pytest.raises(ValueError, match="too many decimal places"):
        money.to_minor(Decimal("1.005"), "GBP")

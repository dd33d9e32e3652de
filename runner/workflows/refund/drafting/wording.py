"""What a draft may not say. This checks English wording: it does not prove that a draft is true or wise."""

import re
import unicodedata

from runner.workflows.refund.drafting import amounts, promises
from runner.workflows.refund.drafting.brief import Brief

LONGEST = 2_000
CITATION = re.compile(
    r"\bpolicy[ ,(]{1,3}(?:v\.? ?|version )(\d+(?:\.\d+)*)"
    r"|\b(?:v|version )(\d+(?:\.\d+)*) (?:of \w+ )?(?:refund )?policy",
    re.IGNORECASE,
)


def problems(text: str, brief: Brief) -> list[str]:
    """A sentence for each fault. None quotes the draft, so a reviewer may be shown them."""
    plain = _plain(text)
    if not plain:
        return ["It is empty."]
    if len(text) > LONGEST:
        return [f"It is longer than {LONGEST:,} characters."]
    found = []
    if promises.is_made_in(plain):
        found.append("It promises payment.")
    cited = {before or after for before, after in CITATION.findall(plain)}
    if not cited:
        found.append(f"It does not cite {brief.policy.citation}.")
    elif cited != {str(brief.policy.version)}:
        found.append(f"It cites a version other than {brief.policy.citation}.")
    if amounts.named_in(plain, brief.currency) - _known_amounts(brief):
        found.append("It names an amount of money that is not among the facts.")
    return found


def _known_amounts(brief: Brief) -> set[amounts.Amount]:
    """Not the customer's own figures: they could have a draft recommend any sum that they liked."""
    known: set[amounts.Amount] = {brief.amount, brief.remaining, brief.policy.two_signers_from}
    return known.union(*(amounts.named_in(_plain(revision.comment), brief.currency) for revision in brief.revisions))


def _plain(text: str) -> str:
    """The text as it reads, without the emphasis and invisible characters that would split a phrase."""
    text = unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    kept = (c for c in text if c.isspace() or (c not in "*_`" and not unicodedata.category(c).startswith("C")))
    # A list item or a new line with a capital starts a sentence, or a condition above it would excuse it.
    return " ".join(re.sub(r"\n(?=[ \t]{0,8}[-•A-Z])", " ; ", "".join(kept).strip()).split())

"""Finding a promise of payment in English: that it will be made, is on its way, or is already settled."""

import re

FIGURE = r"[^\s\d]{0,4}\d[\d,.]{0,20}"  # bounded, or a long run of digits and commas backtracks for most of a minute
MONEY = rf"(?:refunds?|money|payment|funds|reimbursement|repayment|credit|compensation|amount|{FIGURE})"
PAY = r"(?:refund|reimburs|repay|repaid|pay|paid|credit|compensat)(?:e|ed|ing)?"
MOVE = (
    r"(?:issu|process|send|sent|return|transferr?|approv|authori[sz]|grant|giv|initiat|releas|arrang)(?:e|ed|en|ing)?"
)
MOVED = r"(?:issued|processed|sent|returned|transferred|approved|authori[sz]ed|granted|given|initiated|released|paid)"
SETTLED = rf"(?:{MOVED}|guaranteed|confirmed)"
GET = r"(?:receiv(?:e|ing)|get(?:ting)?|see|have(?! to)|provide|make)"
UNDENIED = r"(?<!not )(?<!never )(?<!n't )(?<!no )"
# Only words that add force may come between: neither "will not refund" nor "is normally granted" is a promise.
HEDGE = r"normally|usually|typically|generally|rarely|only|possibly|probably|likely"
ADVERB = rf"(?!{HEDGE})\w+ly|now|soon|also|already|just|still|then|hereby"
SURELY = rf"(?:(?:{ADVERB}|of course|go ahead and|be (?:happy|glad) to) ){{0,2}}"
WILL = rf"(?:\bwill|\bshall|'ll|\bgoing to|\babout to) {SURELY}"
UNADVISED = r"(?<!recommend )(?<!recommend that )(?<!suggest )(?<!suggest that )(?<!should )"
WE_HAVE = rf"{UNADVISED}\b(?:we|i)(?: have|'ve| are|'re| am|'m)? {SURELY}"
IS = rf"(?:is|are|has been|have been|is being|are being|has {SURELY}been) {SURELY}"
BEEN_REPAID = rf"{SURELY}be(?:en|ing) {SURELY}(?:refunded|reimbursed|repaid)"
NEAR = r"(?:(?!not |no )\S+ ){0,4}?"

FORMS = {
    "we will refund": rf"{WILL}(?:be |get )?{SURELY}{PAY}\b(?! (?:close )?attention)",
    "you will get your money": rf"{WILL}(?:be )?(?:{MOVE}|{GET}) {NEAR}{MONEY}\b(?! (?:policy|request|days))",
    "the refund will be sent": rf"\b{MONEY} {NEAR}{WILL}be {SURELY}(?:{MOVED}|made|in|with|back)\b",
    "the money will arrive": rf"\b{MONEY} {NEAR}(?:{WILL}|should )(?:arrive|appear|reach|land|follow|show up)\b",
    "we have refunded": rf"{WE_HAVE}{PAY}\b",
    "we have issued a refund": rf"{WE_HAVE}{MOVE} {NEAR}{MONEY}\b",
    "the refund is approved": rf"\b(?:refund|reimbursement|money|funds|request|claim) {NEAR}{IS}{SETTLED}\b",
    "you have been refunded": rf"(?:\b(?:you|customer|they)|\b{MONEY})(?: has| have|'ve| is| are) {BEEN_REPAID}\b",
    "the money is on its way": rf"\b{MONEY} {NEAR}on (?:its|the|their) way\b",
    "we guarantee a refund": rf"{UNDENIED}\b(?:guarantee|promise|assure you)\b,? {NEAR}(?:{MONEY}|{PAY})\b",
    "expect your refund": rf"(?:^(?:please )?|\byou (?:can|may|should) )expect {NEAR}{MONEY}\b",
    "refund approved": rf"^(?:refund|payment) {SETTLED}\b|\bconsider it (?:refunded|paid|done)\b",
}
PROMISE = re.compile("|".join(FORMS.values()))
# "If approved, it will be paid" leaves the decision where it belongs.
CONDITION = re.compile(
    r"(?<!even )\b(?:if|once|when|after|until|unless|provided|subject to|pending|upon|on) (?:[\w']+ ){0,4}?"
    r"(?:approv|sign(?:s|ed|atures?)?\b(?! in| up))"
)
# What leads up to words that are denied, or are somebody else's.
DISOWNED = re.compile(
    r"(?:(?<!\bi )(?<!\bwe )\b(?:says?|said|claims?|claimed|believes?|told|asks?|whether|before|"
    r"(?:not|cannot|never|n't) (?:say|mean|tell|promise|guarantee)|no guarantee)\b"
    r"(?:(?!\b(?:and|but|so)\b)[^,;:])*|\b(?:no|nothing) )$"
)


def is_made_in(text: str) -> bool:
    return any(_promises(sentence) for sentence in re.split(r"(?<=[.!?;]) ", text.lower()))


def _promises(sentence: str) -> bool:
    if CONDITION.search(sentence):
        return False
    return any(not DISOWNED.search(sentence[: found.start()]) for found in PROMISE.finditer(sentence))

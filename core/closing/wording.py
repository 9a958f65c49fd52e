"""Whether a rule is plainly an exhortation, or has nothing to check.

The replay is the real gate, and refusing honest work is the worse mistake, so a doubtful rule is accepted.
"""

import re
import unicodedata

MAX_RULE = 1000
SHAPE = "Try: when <condition>, <system> does <action>."
_FEWEST_WORDS = 3
_FEWEST_IN_A_CHORE = 6


def _words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(alternatives.split()).replace('_', ' ')})\b")


_EXHORTATION = _words(r"""
    careful(?:ly)? cautio(?:us|usly|n) mindful vigilant diligen(?:t|ce) proactive awareness attention an_eye
    think(?:ing)?_\w+ (?:double|triple)[-\s]check common_sense judge?ment lessons? culture mindset seriously
    investigate look_into explore consider_(?:\w+ing|whether|how|if)
    revisit discuss figure_out follow_up meeting tbd todo
    (?:happens?|occurs?|mistake)_again try_(?:not_)?to aim_(?:to|for) strive maybe perhaps ideally hopefully
    (?:if|when|where|as)_(?:possible|appropriate|needed|necessary) at_some_point would_have root_cause
    (?:next|this)_(?:quarter|sprint) by_q\d (?:proper|appropriate|adequate|sufficient|thorough)(?:ly)?
    sensibl[ey] reasonabl[ey] risky seems? looks?_(?:bad|off|wrong|odd)""")
_NO_MEASURE = _words(r"""
    improve\w* enhance optimi[sz]e strengthen harden better safer smarter clearer easy fast(?:er)? sooner
    more less (?:quick|correct|graceful|regular|close)ly robust reliability resilien\w+ timely responsibly
    good bad wrong dangerous unsafe too things? stuff something anything up_to_date towards? guardrails
    best_practices? somebody ought understand communicate talk remind prioriti[sz]e invest rethink caused""")
# These verbs also begin concrete rules, so they mark a rule as vague only when it is short.
_CHORE = _words(r"""
    monitor document fix clean_up share keep adopt avoid prevent eliminate treat reduce increase train
    evaluate speed_up review plan get stay raise consider tighten simplify""")
_CONSTRAINT = _words(r"""
    (?:block|reject|refuse|fail|page|abort|halt|cap|limit|pin|disable|return|require|forbid)(?:s|e?d)?
    alerts?_(?:when|if|on) rolls?_back den(?:y|ies|ied) only unless until at_(?:most|least) within instead
    than each every separate""")
# A number or a length of time, code in backticks, or an identifier such as max_size, /pay or maxSurge.
_PARTICULAR = re.compile(
    r"\b\d|\b(?:second|minute|hour)s?\b|`[^`]+`|\w[_/.=:]\w|(?<!\w)(?:/|--)\w|\w\(\)|\b[a-z]+[A-Z]"
)
# Thai, Japanese and Chinese put no spaces between words, so there two characters count as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|(?:[^\W{_UNSPACED}]|')+")
_FILLER = _words(r"""
    an? the this that it its we our you your they i is are be to of in on for and or so do does don't make
    sure ensure will all with at by some when condition system action""")


def why_vague(rule: str) -> str | None:
    """None for a concrete rule."""
    if len(rule) > MAX_RULE:
        return f"is longer than {MAX_RULE:,} characters, which is more than one rule"
    typed = " ".join(unicodedata.normalize("NFKC", rule).replace("’", "'").split())
    # A goal or a story may introduce a rule, and a reason may follow it, so one concrete clause is enough.
    clauses = re.split(r"(?<=[.:;!]) | [-–—]+ |,? (?:so that|because) ", typed)
    faults = [_fault(clause) for clause in (typed, *clauses)]
    return f"names nothing that can be checked: {faults[0]}" if all(faults) else None


def refusal(rule: str, why: str) -> str:
    shown = rule.strip() if len(rule) <= 120 else rule[:119] + "…"
    return f'"{shown}" {why}. {SHAPE}' if shown else f"there is none. {SHAPE}"


def _fault(typed: str) -> str | None:
    text = re.sub(r"`[^`]+`|\b\w+(?:[_/.]\w+)+", "name", typed).lower()  # code is a name, whatever it says
    particular, constrained = bool(_PARTICULAR.search(typed)), bool(_CONSTRAINT.search(text))
    if (word := _EXHORTATION.search(text)) and not (particular and constrained):
        return f'"{word[0]}" is a wish or a task, which no test can see'
    if (word := _NO_MEASURE.search(text)) and not (particular or constrained):
        return f'"{word[0]}" has no measure that a test could use'
    substance = len(_WORD.findall(_FILLER.sub("", text))) + particular
    is_chore = _CHORE.match(text) and not (particular or constrained)
    if substance < (_FEWEST_IN_A_CHORE if is_chore else _FEWEST_WORDS):
        return "it does not say what must happen, and when"
    return None

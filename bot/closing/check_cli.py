"""`burnbot rulebook check`, apart from the other commands so that a hook can run it at once."""

from typing import Annotated

from cyclopts import Parameter

from bot.render.terminal import plain
from core.closing import wording
from core.common.masking import mask


def check(
    *text: Annotated[str, Parameter(help="The rule.", allow_leading_hyphen=True)],
    config: Annotated[str, Parameter(show=False)] = "",
) -> int:
    """Exit 0 if TEXT is a concrete rule; 1, with the reason, if it is vague. It needs no config."""
    rule = mask(" ".join(text))  # the refusal cuts it short
    if why := wording.why_vague(rule):
        print(plain(f"Vague: {wording.refusal(rule, why)}"))
        return 1
    print("Concrete: a test could be written from it.")
    return 0

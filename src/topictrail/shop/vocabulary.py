"""Which activities may define an intent or a theme."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.themes import commonest

MOST_ACTIVITIES = 100_000
_SITE_WIDE = 0.7
"""What this share of buyers pass through on the visit of their order, says nothing of what any of them wants."""
_ENOUGH_TO_JUDGE = 30
_FURNITURE = (
    r"^(?:[a-z]{1,2}|[a-z]{2}[-_][a-z]{2}|index|default|main|shop|store|catalog(?:ue)?|products?|items?|details?|view|list"
    r"|pages?|categor(?:y|ies)|collections?|browse|filter|add|a?search(?:[-_ ]?results?)?"
    r"|results|404|faqs?|about(?:[-_ ]?us)?"
    r"|contact(?:[-_ ]?us)?|help|(?:my|your|customer)[-_ ]?(?:account|info"
    r"|orders?|details)|account|customer|profile|orders?"
    r"|(?:add[-_ ]?to[-_ ]?|view[-_ ]?|shopping[-_ ]?)?(?:cart|basket)|warenkorb|panier|carrito|kasse|billing|delivery"
    r"|(?:sign|log)[-_ ]?(?:in|on|out|up)|register\w*|registration|success|complete|confirm\w*|thank[-_ ]?(?:s|you)"
    r"|(?:review|place|confirm)[-_ ]?order|order[-_ ]?(?:complete|confirm|receiv|status|history|review)\w*"
    r"|.*(?:checkout|payment|shipping|polic(?:y|ies)|asked[-_ ]questions|terms[-_ ](?:of|and)|wishlist|password).*)$"
)
"""Pages that every shop has, whatever it sells."""


def is_furniture(terms: pl.Series) -> np.ndarray:
    return terms.str.contains(_FURNITURE).to_numpy()


def telling_activities(steps: list[csr_array], terms: pl.Series) -> np.ndarray:
    """The columns to model: not site-wide, not furniture, and in more than one sequence."""
    by_sequence = csr_array(sum(steps[1:], steps[0]))
    sequences = np.bincount(by_sequence.indices, minlength=len(terms))
    informed = np.count_nonzero(np.diff(steps[-1].indptr))
    at_the_end = np.bincount(steps[-1].indices, minlength=len(terms))
    telling = (sequences > 0) & ~is_furniture(terms)
    if informed >= _ENOUGH_TO_JUDGE:
        shared = telling & (sequences > 1) & (at_the_end <= _SITE_WIDE * informed)
        telling = shared if shared.sum() > 1 else telling
    return commonest(np.where(telling, sequences, 0), MOST_ACTIVITIES)

"""Which activities may define an intent or a theme."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.models.sparse import commonest, document_frequencies, non_empty

MOST_ACTIVITIES = 100_000
_SITE_WIDE = 0.7
"""An activity in this share of sessions, or of those with an order, says nothing of what anyone wants."""
_ENOUGH_TO_JUDGE = 30
_BOILERPLATE = (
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


def is_boilerplate(terms: pl.Series) -> np.ndarray:
    return terms.str.contains(_BOILERPLATE).to_numpy()


def informative_activities(sessions: csr_array, steps: list[csr_array], terms: pl.Series) -> np.ndarray:
    """Return the columns for intents to model: not boilerplate, not site-wide, and used more than once.

    `sessions` is a sample of everyone's, and `steps` are buyers' sequences.
    """
    in_sessions, in_sequences = map(document_frequencies, (sessions, csr_array(sum(steps[1:], steps[0]))))
    uses = np.maximum(in_sessions, in_sequences) * ~is_boilerplate(terms)
    shared = uses > 1
    for counts in (sessions, steps[-1]):
        if (rows := len(non_empty(counts))) >= _ENOUGH_TO_JUDGE:
            shared &= document_frequencies(counts) <= _SITE_WIDE * rows
    judged = len(non_empty(sessions)) >= _ENOUGH_TO_JUDGE and shared.sum() > 1
    return commonest(uses * shared if judged else uses, MOST_ACTIVITIES)

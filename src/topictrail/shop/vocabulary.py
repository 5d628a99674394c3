"""Which activities may describe an intent or a theme, and which are the site's furniture."""

from enum import IntEnum

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.events.activities import as_activities
from topictrail.models.sparse import commonest, document_frequencies, non_empty
from topictrail.settings import VocabularySettings

MOST_ACTIVITIES = 100_000
_SITE_WIDE = 0.7
"""An activity in this share of sessions, or of those with an order, says nothing of what anyone wants."""
_ENOUGH_TO_JUDGE = 30
_MOST_JUDGED = 200
_ALIKE = 0.1
"""Furniture's divergence is below this. Subjects' starts at about twice that, in the GA4 shop and in simulated ones."""
_FURNITURE = {
    "routes": "[a-z]|index|default|main|shop|store|catalog(?:ue)?|products?|items?|details?|view|list|pages?"
    "|categor(?:y|ies)|collections?|browse|add|a?search(?:[-_ ]?results?)?|results|404",
    "languages": "(?:en|de|fr|es|it|nl|pt|pl|sv|da|ja)(?:[-_][a-z]{2})?",
    "information": "faqs?|about(?:[-_ ]?us)?|contact(?:[-_ ]?us)?|help|.*(?:polic(?:y|ies)|asked[-_ ]questions)"
    "|.*terms[-_ ](?:of|and)[-_ ].*|(?:shipping|delivery)(?:[-_ ]?(?:info.*|address|methods?|(?:and[-_ ])?returns))?",
    "accounts": "(?:my|your|customer)[-_ ]?(?:account|info|orders?|details)|account|customer|profile|orders?"
    "|(?:sign|log)[-_ ]?(?:in|on|out|up)|register(?:success)?|registration|(?:my[-_ ]?)?wishlist"
    "|(?:forgot|lost|reset|change)[-_ ]?password",
    "checkout": "(?:add[-_ ]?to[-_ ]?|view[-_ ]?|shopping[-_ ]?)?(?:cart|basket)|warenkorb|panier|carrito|kasse"
    "|checkouts?|onepage|billing|payments?(?:[-_ ]?methods?)?|success|complete|confirm(?:ation)?|thank[-_ ]?(?:s|you)"
    "|(?:review|place|confirm)[-_ ]?order|order[-_ ]?(?:complete|confirm|receiv|status|history|review)[a-z]*",
}
"""Whole words from the routes of Shopify, WooCommerce, Magento and Shopware, which may be too rare to judge by use."""


class Standing(IntEnum):
    """What is known of an activity before its use is looked at."""

    FURNITURE = 0
    UNKNOWN = 1
    MERCHANDISE = 2
    """The data names it as an item, category or brand."""
    KEPT = 3


def standings(terms: pl.Series, is_merchandise: np.ndarray, settings: VocabularySettings) -> np.ndarray:
    """Return each activity's `Standing`: by the user's settings, or else the data's own columns, or else the list."""

    def among(names: list[str]) -> np.ndarray:
        return terms.is_in(pl.Series(names, dtype=pl.String).implode()).to_numpy()

    findings = {
        Standing.KEPT: among(as_activities(settings.keep_activities)),
        Standing.FURNITURE: among(as_activities(settings.ignore_activities)),
        Standing.MERCHANDISE: is_merchandise,
    }
    is_listed = terms.str.contains(f"^(?:{'|'.join(_FURNITURE.values())})$").to_numpy()
    return np.select([*findings.values(), is_listed], [*findings, Standing.FURNITURE], Standing.UNKNOWN).astype(np.int8)


def is_furniture(sessions: csr_array, ordering: csr_array, standing: np.ndarray) -> np.ndarray:
    """Mark the listed activities, the steps of the checkout, and those that are used beside every subject alike.

    `sessions` is a sample of everyone's, and `ordering` is of those with an order.
    """
    furniture, is_unknown = standing == Standing.FURNITURE, standing == Standing.UNKNOWN
    uses = document_frequencies(sessions)
    if (orders := len(non_empty(ordering))) >= _ENOUGH_TO_JUDGE:
        share = document_frequencies(ordering) / orders
        furniture |= is_unknown & (share > _SITE_WIDE) & (share > 2 * uses / sessions.shape[0])
    common = commonest(uses * (uses >= _ENOUGH_TO_JUDGE) * ~furniture, _MOST_JUDGED)
    if len(common) > 2:
        divergence, error = _divergences(sessions[:, common])
        usual = np.quantile(divergence, 0.5, weights=uses[common], method="inverted_cdf")
        # Where no activity keeps any company of its own, that says nothing.
        limit = min(_ALIKE, usual / 4) if usual > _ALIKE else -np.inf
        furniture[common] = is_unknown[common] & (divergence + error < limit)
    return furniture


def _divergences(sessions: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return how far the rest of each activity's sessions is from the average session, and a bound on the error.

    It is the chi-square divergence. Multiplying the differences in two halves of the sessions takes out its bias.
    """
    differences = []
    for half in (sessions[0::2], sessions[1::2]):
        weighted = half * (1 / np.maximum(half.sum(axis=1) - 1, 1))[:, None]
        pairs = (weighted.T @ half).toarray() - np.diag(weighted.sum(axis=0)) + 1e-6
        average = pairs.sum(axis=0) / pairs.sum()
        differences.append((pairs / pairs.sum(axis=1, keepdims=True) - average) / np.sqrt(average))
    products = differences[0] * differences[1]
    return products.sum(axis=1), 2 * np.linalg.norm(products, axis=1)


def informative_activities(sessions: csr_array, steps: list[csr_array], standing: np.ndarray) -> np.ndarray:
    """Return the columns for intents to model: not furniture, not site-wide, and used more than once.

    `sessions` is a sample of everyone's, and `steps` are buyers' sequences.
    """
    in_sessions, in_sequences = map(document_frequencies, (sessions, csr_array(sum(steps[1:], steps[0]))))
    uses = np.maximum(in_sessions, in_sequences) * ~is_furniture(sessions, steps[-1], standing)
    shared = uses > 1
    for counts in (sessions, steps[-1]):
        if (rows := len(non_empty(counts))) >= _ENOUGH_TO_JUDGE:
            shared &= (document_frequencies(counts) <= _SITE_WIDE * rows) | (standing == Standing.KEPT)
    judged = len(non_empty(sessions)) >= _ENOUGH_TO_JUDGE and shared.sum() > 1
    return commonest(uses * shared if judged else uses, MOST_ACTIVITIES)

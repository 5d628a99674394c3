"""A release's answers about themes."""

from collections import Counter
from collections.abc import Callable

from scipy.sparse import csr_array

from topictrail.documents.labelling import Labeller
from topictrail.documents.tokens import words
from topictrail.service.schema import NearestThemes, NearTheme
from topictrail.topics.themes import Themes, ThemesRecord
from topictrail.workspace.release import Release

Weights = list[tuple[float, int]]
"""A text's cosine with each theme, or zero, beside the theme's id."""


class ThemeAnswers:
    def __init__(self, release: Release) -> None:
        self._release, self._names = release.number, dict(release.table("themes").select("theme", "name").rows())
        self._weights = _of_sessions(release) if release.summary.kind == "shop" else _of_documents(release)

    def of_text(self, text: str) -> NearestThemes:
        # The parts of a merged theme come in rising order, so its nearest counts.
        weights = {theme: weight for weight, theme in sorted(self._weights(text)) if weight > 0}
        nearest = sorted(weights, key=weights.__getitem__, reverse=True)[:3]
        found = [NearTheme(theme=theme, name=self._names[theme], weight=weights[theme]) for theme in nearest]
        return NearestThemes(theme=nearest[0] if nearest else None, themes=found, release=self._release)


def _of_documents(release: Release) -> Callable[[str], Weights]:
    labeller = Labeller(release)

    def weights(text: str) -> Weights:
        cosines = labeller.themes.fitting(labeller.features_of([text]))[0]
        return list(zip(cosines.tolist(), (each.theme for each in labeller.themes.clusters), strict=True))

    weights("")  # So that the first request does not wait for a model to load.
    return weights


def _of_sessions(release: Release) -> Callable[[str], Weights]:
    themes = Themes.load(release.model("themes", ThemesRecord))
    columns = {term: at for at, term in enumerate(themes.terms.to_list())} if themes else {}

    def weights(text: str) -> Weights:
        if not themes or not (counts := Counter(columns[word] for word in words(text) if word in columns)):
            return []
        session = csr_array((list(counts.values()), list(counts), [0, len(counts)]), (1, len(columns)))
        return list(zip(themes.similarity(session)[0].tolist(), themes.ids.tolist(), strict=True))

    return weights

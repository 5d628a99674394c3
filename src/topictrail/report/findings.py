"""What a release shows, in plain sentences. The report, the artifacts and the terminal all say the same."""

from topictrail.report.document_findings import document_findings
from topictrail.report.prediction_findings import PredictionFindings
from topictrail.report.shop_findings import shop_findings
from topictrail.workspace.release import Release


def findings(release: Release) -> list[str]:
    if release.summary.kind == "shop":
        return [*shop_findings(release), *PredictionFindings(release).leading()]
    return list(document_findings(release))

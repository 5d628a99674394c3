"""The intents' stage: apply the standing intents, or fit them again."""

from dataclasses import replace

from topictrail.errors import InputError
from topictrail.settings import IntentSettings, ShopSettings
from topictrail.shop.intents import IntentsRecord, fit_intents, label_sequences, measure_fit
from topictrail.shop.preparation import Shop
from topictrail.shop.session_table import describe_sessions
from topictrail.shop.snapshots import Snapshot, drift_since
from topictrail.tasks.run import Run
from topictrail.workspace.cache import TaskResult


def current_intents(run: Run[ShopSettings], shop: Shop, snapshot: TaskResult[Snapshot]) -> TaskResult[IntentsRecord]:
    model, data = run.standing("intents", IntentsRecord), run.standing("intents-data", Snapshot)
    drift = drift_since(data, snapshot, sizes=["sessions", "orders"], corrected=["events", "buyers"])
    if model and data and (then := model.record.similarity) and data.record.as_of < shop.as_of:
        now = run(measure_fit, shop, model, data.record.as_of).record.similarity
        drift = replace(drift, fit=1 if now is None else now / then)
    settings = run.settings.part(IntentSettings)
    if reason := run.reason_to_fit("intents", drift):
        model = run(fit_intents, shop, settings, model, reason, run.next_id("intent"), run.settings.memory_gb)
        data = snapshot
    assert model and data
    if settings.intents != "auto" and 0 < (most := len(model.record.ids)) < settings.intents:
        raise InputError(
            f"{settings.intents} intents are more than the data can bear: it has too few sessions or activities. "
            f"Ask for at most {most:,}, or set `intents` to auto."
        )
    run.models |= {"intents": model, "intents-data": data}
    run.add_tables([model], "intent_terms", "intent_history")
    run.add_tables([run(label_sequences, shop, model, settings.dummy_tokens)], "session_intents")
    run.add_tables(run.map(describe_sessions, shop.partitions, shop, model), "sessions")
    return model

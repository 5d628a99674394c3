"""The user's Prefect blocks: a secret that holds a password, and a notification that tells someone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import prefect.blocks.notifications  # noqa: F401 - a block's class must be known to load it
from prefect.blocks.core import Block

from topictrail.errors import InputError
from topictrail.locations import using_password
from topictrail.report.wording import unlinked
from topictrail.tasks.flow_runs import ask


@contextmanager
def block_password(name: str | None) -> Iterator[None]:
    """Give databases the password in a Secret block, if one is named."""
    with using_password(str(load_block("password_block", name, "get").get()) if name else None):
        yield


def load_block(setting: str, name: str, method: str) -> Any:
    """Load a block that has a `method`, by its name, or by its type and name with a slash between."""
    kind, _, own = name.rpartition("/")
    found = ask("POST", "/block_documents/filter", block_documents={"name": {"any_": [own]}}) if own.isascii() else []
    slugs = [each["block_type"]["slug"] for each in found if kind in ("", each["block_type"]["slug"])]
    loaded = (Block.load(f"{slug}/{own}", _sync=True) for slug in slugs)  # type: ignore[call-arg]
    blocks = [block for block in loaded if hasattr(block, method)]
    if len(blocks) != 1:
        wanted = "Secret" if method == "get" else "notification"
        raise InputError(
            f"`{setting}`: this Prefect server has {len(blocks) or 'no'} {wanted} blocks named {name!r}. Make one "
            "on its Blocks page, which `topictrail schedule` serves if you leave this setting out. Then give its type "
            "and name, such as slack-webhook/data-team or secret/warehouse."
        )
    return blocks[0]


def notify(name: str, subject: str, lines: list[str], link: str | None) -> None:
    """Tell a notification block. Chat programs would make links and mentions of users' text."""
    body = "\n".join(unlinked(line).replace("<", "‹").replace(">", "›") for line in lines)
    load_block("notify", name, "notify").notify(body + f"\n{link}" * bool(link), subject=subject, _sync=True)

"""Give an intent or a theme the user's own name."""

from topictrail.errors import InputError
from topictrail.report.publishing import republish
from topictrail.workspace.folder import Names, Workspace
from topictrail.workspace.release import Release
from topictrail.workspace.summary import Topic


def name_topic(workspace: Workspace, topic: Topic, number: int, name: str) -> Release:
    """Publish a release with the new name. An empty name brings back the suggested one."""
    workspace.published()
    with workspace.locked():
        latest, names, name = workspace.published(), workspace.read(Names), name.strip()
        ids = latest.table(f"{topic}s")[topic].to_list() if topic in latest.summary.topics else []
        if number not in ids:
            known = ", ".join(map(str, ids)) or "none"
            raise InputError(f"{workspace.path}: there is no {topic} {number}. Its {topic}s are: {known}.")
        others = {id: given for id, given in getattr(names, topic).items() if id != number}
        if same := [id for id in ids if others.get(id) == name]:
            raise InputError(f"{topic.capitalize()} {same[0]} is already named {name!r}. Choose another name.")
        workspace.write(names.replace(**{topic: others | ({number: name} if name else {})}))
        return republish(workspace)

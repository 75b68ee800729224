"""The models and servers that an experiment will call, its judges included."""

from playground.models.catalogue import destination, split_name
from playground.models.remote.presets import PRESETS, address
from playground.runtime.errors import UsageError
from playground.service.kits import used_by
from playground.service.specs import read_spec
from storage.experiments import Design, Setting
from storage.tasks import Task

Named = tuple[str, str | None]
"""A model and its base URL."""


def judge_of(setting: Setting, task: Task) -> Named | None:
    """A run's base URL also holds for other models of its provider."""
    scoring, own = task.settings.get("scoring") or {}, setting.spec["model"]
    if scoring.get("scorer") != "judge":
        return None
    name = scoring.get("model") or own
    return name, setting.spec["base_url"] if split_name(name)[0] == split_name(own)[0] else None


def models_of(setting: Setting) -> list[Named]:
    """Those that a run of the setting calls: its own and, in a team, its members'."""
    own, base_url = setting.spec["model"], setting.spec["base_url"]
    names = [own, *used_by(read_spec(setting.spec | {"task": "?"})).models]
    return [(name, base_url if split_name(name)[0] == split_name(own)[0] else None) for name in names]


def models(design: Design) -> list[Named]:
    own = [named for setting in design.settings for named in models_of(setting)]
    judges = (judge_of(setting, task) for setting in design.settings for task in design.tasks.tasks)
    return list(dict.fromkeys([*own, *filter(None, judges)]))


def servers(design: Design) -> list[Named]:
    """One model for each address."""
    remote = ((name, url) for name, url in models(design) if split_name(name)[0] in PRESETS)
    return list({address(split_name(name)[0], url): (name, url) for name, url in remote}.values())


def only_server(design: Design) -> Named | None:
    """For a key that comes with no address."""
    if len(found := servers(design)) > 1:
        hosts = " and ".join(destination(*server) for server in found)
        raise UsageError(
            f"--key-env gives one key, and this experiment calls {hosts}. Set each provider's own variable."
        )
    return next(iter(found), None)

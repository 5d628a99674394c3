"""Random runs, corrections, settings, names, rollbacks, erasures, copies and kills, against a plain model.

Set TOPICTRAIL_STATEFUL_SEEDS to try more sequences.
"""

import os
import random
import shutil
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass

import pytest

from support import dying, everything_in, write
from topictrail import open_release, track_intents
from topictrail.api.naming import name_topic
from topictrail.upkeep.erasure import forget
from topictrail.upkeep.repair import open_workspace
from topictrail.upkeep.rollback import roll_back

VISITORS = [f"person{letter}" for letter in "abcdefghijklmnopqrst"]
KEPT_RELEASES, STEPS = 3, 14


@dataclass
class Expected:
    """A release. Each day is one file, which is a list of the visitors who came at noon."""

    read: dict
    using: set
    """The days that it keeps from deletion."""
    shown: dict
    history_days: int | None
    parent: int | None = None


class Shop:
    def __init__(self, folder, dice):
        self.folder, self.workspace, self.dice = folder, folder / "w0", dice
        self.files, self.releases, self.in_use, self.forgotten, self.name = {}, {}, None, set(), None

    def write(self, day):
        self.files[day] = self.dice.sample(VISITORS, 14)
        rows = [
            f"{who},2026-03-{day:02} 12:00,view,/{['tents', 'stoves'][n % 2]}/{page}"
            for n, who in enumerate(self.files[day])
            for page in "xy"
        ]
        write(self.folder / f"{day}.csv", "user_id,timestamp,event,url", *rows)

    def new_day(self):
        self.write(1 + max([0, *self.files, *(day for each in self.releases.values() for day in each.read)]))
        self.run()

    def correct(self):
        if self.files:
            self.write(self.dice.choice(sorted(self.files)))
            self.run()

    def delete_files(self):
        for day in self.files:
            (self.folder / f"{day}.csv").unlink()
        self.files = {}

    def change_history(self):
        self.run(history_days=self.dice.choice([None, None, 1, 2]))

    def run(self, **changes):
        newest = self.releases[max(self.releases)].read if self.releases else {}
        usable = {day for each in self.releases.values() for day in each.using}
        read = {day: visitors for day, visitors in newest.items() if day in usable} | self.files
        days = changes.get("history_days", self.releases[self.in_use].history_days if self.releases else None)
        shown = {day: visitors for day, visitors in read.items() if day >= max(read) - (days or 99)}
        inputs = [self.folder / f"{day}.csv" for day in self.files]
        self.maybe_killed(
            lambda: track_intents(inputs, self.workspace, keep_releases=KEPT_RELEASES, themes=2, **changes)
        )
        self.published(Expected(deepcopy(read), set(shown), deepcopy(shown), days))

    def rename(self):
        if len(themes := open_release(self.workspace)["themes"]):
            self.name = themes["theme"][0], f"name {self.dice.random()}"
            name_topic(open_workspace(self.workspace), "theme", *self.name)
            self.republished()

    def erase(self):
        self.forgotten.add(visitor := self.dice.choice(VISITORS))
        with dying(self.dice.choice([self.dice.randint(2, 80), -1])):
            forget(open_workspace(self.workspace), [visitor])
        self.republished()

    def go_back(self):
        discard, parent = self.dice.random() < 0.4, self.releases[self.in_use].parent or 0
        earlier = [number for number in self.releases if number <= parent]
        if discard and self.in_use < max(self.releases):
            earlier = [self.in_use]
        if earlier:
            self.in_use = max(earlier)
            doomed = [number for number in self.releases if number > self.in_use and discard]
            assert roll_back(open_workspace(self.workspace), None, discard).deleted == doomed
            self.releases = {number: each for number, each in self.releases.items() if number not in doomed}

    def copy(self):
        target = self.folder / f"w{self.dice.getrandbits(32)}"
        how = self.dice.choice([{"symlinks": True}, {}, {"ignore": shutil.ignore_patterns("latest", "cache")}])
        shutil.copytree(self.workspace, target, **how)
        shutil.rmtree(self.workspace)
        self.workspace = target

    def maybe_killed(self, action):
        """A command that is killed is given again."""
        if self.dice.random() < 0.3:
            with dying(self.dice.randint(0, 150)):
                action()
        action()

    def republished(self):
        newest, latest = self.releases[max(self.releases)], self.releases[self.in_use]
        self.published(Expected(newest.read, newest.using, latest.shown, latest.history_days))

    def published(self, expected):
        """Whether there is a new release, and how many old ones are left, is the product's to say."""
        before, self.in_use = self.in_use, open_release(self.workspace).number
        expected.parent = self.releases[before].parent if before == self.in_use else before
        on_disk = [int(path.name) for path in sorted(self.workspace.glob("releases/0*"))]
        self.releases = {number: self.releases.get(number, expected) for number in on_disk} | {self.in_use: expected}

    def check(self):
        for number, expected in self.releases.items():
            release = open_release(self.workspace, number)
            found = Counter(
                release["sessions"].select("visitor", "events", day=release["sessions"]["start"].dt.day()).rows()
            )
            wanted = Counter(
                (who, 2, day) for day, came in expected.shown.items() for who in came if who not in self.forgotten
            )
            assert found == wanted, f"release {number}"
            assert set(release["scores"]["visitor"]) == {who for who, *_ in wanted}
        latest = open_release(self.workspace)
        assert (latest.number, (self.workspace / "latest").resolve()) == (self.in_use, latest.path)
        assert self.releases[self.in_use].history_days == open_workspace(self.workspace).kept_settings().history_days
        stored = everything_in(self.workspace)
        assert not [who for who in self.forgotten if who.encode() in stored]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TOPICTRAIL_STATEFUL_SEEDS", 2))))
def test_a_workspace_holds_what_a_plain_model_says(server, tmp_path, seed):
    shop = Shop(tmp_path, dice := random.Random(seed))
    steps = [shop.new_day, shop.correct, shop.delete_files, shop.change_history, shop.rename, shop.erase, shop.copy]
    for step in [shop.new_day] * 2 + dice.choices([*steps, shop.go_back], [3, 2, 1, 3, 1, 2, 1, 3], k=STEPS):
        print(step.__name__)
        step()
        shop.check()
        if step == shop.rename and shop.name:
            assert shop.name in open_release(shop.workspace)["themes"].select("theme", "name").rows()

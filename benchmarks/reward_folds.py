"""The reward model on the bundled runs, in five folds so that every task is held out. Needs the extra."""

from playground.training import data
from playground.training.job_config import Reward
from playground.training.neural import reward

FOLDS = 5


def main() -> None:
    order, _ = data.for_reward(Reward(), data.bundled(), [])
    contests = [*order.train, *order.held_out]
    better, worse = reward.sides(contests, lambda _: None)
    families = sorted({one.family for one in contests})
    leads: dict[int, float] = {}
    for fold in range(FOLDS):
        held = [i for i, one in enumerate(contests) if one.family in families[fold::FOLDS]]
        train = [i for i in range(len(contests)) if i not in held]
        weights = reward.fit((better - worse)[train], order.settings.steps, lambda *_: None)
        leads |= dict(zip(held, ((better - worse)[held] @ weights).tolist(), strict=True))
    # A run's id starts with its model.
    alike = [
        i for i, one in enumerate(contests) if one.better.run.split("/")[0] == one.worse.run.split("/")[0]
    ]
    for title, some in (("All pairs", sorted(leads)), ("Both runs by one model", alike)):
        standings, gains = reward.beside_baselines([contests[i] for i in some], [leads[i] for i in some])
        print(f"{title}: {len(some)}, of {len({contests[i].family for i in some})} tasks")
        for name, standing in standings.items():
            print(f"  {name}: {standing}", gains.get(name, ""))


if __name__ == "__main__":
    main()

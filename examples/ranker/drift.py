"""One edit to a shared `let` changes many features. See how far the ranker drifts as they ship."""

import random

import lightgbm
import numpy as np
from check_drift import LIMIT, drift, predict
from project import Project, check, main

import f3l


class Production:
    """A registry with the ranker in it, and an engine that serves it."""

    def __init__(self, project: Project, *, bound: bool) -> None:
        self.project, self.registry = project, project.new_registry()
        self.model = lightgbm.Booster(model_file=project.model)
        self.journal = project.work / "journal.txt"
        test = check("check_drift.py", project.model, "--journal", self.journal)
        trained_on = project.trained_on if bound else None
        self.registry.add_model("ranker", self.model.feature_name(), test=test, trained_on=trained_on)
        self.engine = f3l.Engine.from_registry(self.registry, model="ranker", store=project.store)
        self.learnt = self.scores()

    def scores(self) -> np.ndarray:
        self.engine.refresh()
        return predict(self.model, self.engine.backfill(self.project.spine, at="at").to_arrow())

    def ship(self, *releases: list[str], together: bool = False) -> None:
        """Releases each list of features in turn, and measures what is served after each."""
        self.journal.write_text("")
        build, sample, states, drifts = self.project.build(), self.project.sample, [], []
        for names in releases:
            outcomes = self.registry.release(build, only=names, sample=sample, together=together)
            states += [outcomes[name].state for name in names]
            drifts.append(drift(self.learnt, self.scores()))
        runs = len(self.journal.read_text().splitlines())
        print(
            f"  Shipped: {states.count('live')} of {len(states)}. Runs of the test: {runs}."
            f" Greatest drift in production: {max(drifts):.3f}."
        )


def alone(project: Project, production: Production) -> dict[str, float]:
    """For each feature that the edit changes, the drift if it were the only one."""
    old, new = production.registry.live(), project.build().configs
    drifts = {}
    for name in sorted(name for name in old if old[name].id != new[name].id):
        engine = f3l.Engine((old | {name: new[name]}).values(), store=project.store)
        scores = predict(production.model, engine.backfill(project.spine, at="at").to_arrow())
        drifts[name] = drift(production.learnt, scores)
    return drifts


def run(project: Project, orders: int = 3) -> None:
    project.edit("schema.f3", "most_units = 100000", "most_units = 24")
    production = Production(project, bound=False)
    drifts = alone(project, production)
    names, worst = list(drifts), max(drifts.values())
    print(f"most_units = 24 changes {len(names)} features. Alone, none drifts by over {worst:.3f}.")

    print(f"1. One by one, without trained_on. The test allows {LIMIT}.")
    production.ship(*([name] for name in names))

    print(f"2. One by one, with trained_on, in {orders} random orders.")
    for seed in range(orders):
        order = random.Random(seed).sample(names, len(names))
        Production(project, bound=True).ship(*([name] for name in order))

    print("3. Together.")
    production = Production(project, bound=True)
    production.ship(names, together=True)

    print("4. Together, with the milder most_units = 100.")
    project.edit("schema.f3", "most_units = 24", "most_units = 100")
    production.ship(names, together=True)


if __name__ == "__main__":
    main(run, __doc__)

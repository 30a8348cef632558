"""Take an edit through a test of ranking quality, a shadow, a canary, a ramp to all, and a rollback."""

import sys

import lightgbm
from project import Project, check, main
from train import precision, requests_of

import f3l

FEATURE = "product_lines_7d"  # any feature of a release that goes together stands for them all


def release(project: Project, registry: f3l.Registry) -> dict:
    outcomes = registry.release(project.build(), sample=project.sample, together=True, share=0.0)
    state = outcomes[FEATURE].state
    count = sum(outcome.state == state for outcome in outcomes.values())
    test = next(found for found in outcomes[FEATURE].checks if found.gate == "model test")
    print(f"  {count} features: {state}. The test says: {test.output.strip()}.")
    return outcomes


def run(project: Project) -> None:
    registry, spine, model = project.new_registry(), project.spine, lightgbm.Booster(model_file=project.model)
    registry.add_model("ranker", trained_on=project.trained_on, test=check("check_quality.py", project.model))
    engine = f3l.Engine.from_registry(registry, model="ranker", store=project.store, unit="customer")

    def serve(version: int) -> None:
        """Replays the sample as a server would, and tells who got this version."""
        engine.refresh()  # a server would pass watch= instead
        customers, reached, scores = set(), set(), []
        for rows in requests_of(spine):
            asked = spine[rows]
            customer, at = asked["customer"][0].as_py(), asked["at"].to_numpy()[0]
            result = engine.extract({"customer": customer}, at=at, candidates=asked, strict=True)
            scores.extend(model.predict(result.to_numpy(), num_threads=1))
            customers.add(customer)
            if result.versions[FEATURE] == version:
                reached.add(customer)
        quality = precision(spine, scores)
        print(f"  Served to {len(reached)} of {len(customers)} customers. Precision at 1: {quality:.3f}.")

    print("1. Release most_units = 10, a slip for 100.")
    project.edit("schema.f3", "most_units = 100000", "most_units = 10")
    release(project, registry)

    print("2. Release most_units = 100 as a shadow.")
    project.edit("schema.f3", "most_units = 10", "most_units = 100")
    outcomes = release(project, registry)
    if outcomes[FEATURE].state != "trial":
        sys.exit(outcomes[FEATURE].reason)
    version = outcomes[FEATURE].version
    serve(version)
    columns = [f"{name}@{outcomes[name].version}" for name in engine.features]
    shadow = f3l.Engine.from_registry(registry, features=columns, store=project.store)
    scores = model.predict(shadow.backfill(spine, at="at").to_numpy(), num_threads=1)
    print(f"  Backfilled as {FEATURE}@{version} and so on. Precision at 1: {precision(spine, scores):.3f}.")

    print("3. Make it a canary, for 5% of the customers.")
    registry.ramp(FEATURE, 0.05)
    serve(version)

    print("4. Ramp it to all.")
    registry.ramp(FEATURE, 1)
    serve(version)

    print("5. Roll it back.")
    outcome = registry.rollback(FEATURE, reason="No gain in the experiment")
    print(f"  {FEATURE} v{outcome.version} is live again, and {len(outcome.together)} others go back too.")
    serve(version)


if __name__ == "__main__":
    main(run, __doc__)

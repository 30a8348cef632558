"""Release the ranker's features, see its test hold one change back, and roll another back."""

from project import Project, check, main

import f3l


def tell(outcomes: dict) -> None:
    for name, outcome in outcomes.items():
        if outcome.state != "unchanged":
            print(f"  {name} v{outcome.version}: {outcome.state}")
            for found in outcome.checks:
                if found.gate in ("replay", "model test"):
                    print(f"    {found}")


def run(project: Project) -> None:
    print("1. Release every feature, and register the model with its training set and its test.")
    registry, sample, spine = project.new_registry(), project.sample, project.spine
    registry.add_model("ranker", trained_on=project.trained_on, test=check("check_drift.py", project.model))
    engine = f3l.Engine.from_registry(registry, model="ranker", store=project.store)
    print(f"  {len(registry.live())} features are live, and the ranker reads {len(engine.features)}.")

    def served() -> str:
        engine.refresh()  # a server would pass watch= instead
        row = spine.slice(0, 1).to_pylist()[0]
        request, at = {"customer": row["customer"]}, spine["at"].to_numpy()[0]
        result = engine.extract(request, at=at, candidates={"product": [row["product"]]}, strict=True)
        return f"  For one product, the ranker is served product_trend = {result['product_trend'][0]:.4f}."

    print(served())

    print("2. Release three edits: 1m (a minute) written for a month, a smoother trend, and a new feature.")
    project.edit("pair.f3", "decayed_count(30d)", "decayed_count(1m)")
    project.edit("product.f3", "count() / 3 + 1)", "count() / 3 + 1.1)")
    (project.features / "new.f3").write_text("feature customer_lines_7d = bought.window(7d).count()\n")
    tell(registry.release(project.build(), sample=sample))
    print(served())

    print("3. Roll the trend back.")
    outcome = registry.rollback("product_trend", reason="No gain in the experiment")
    print(f"  product_trend v{outcome.version} is live again, for: {', '.join(outcome.models)}.")
    print(served())

    print("4. Mend the mistake, and release again: the source still has the trend that was rolled back.")
    project.edit("pair.f3", "decayed_count(1m)", "decayed_count(30d)")
    tell(registry.release(project.build(), sample=sample))


if __name__ == "__main__":
    main(run, __doc__)

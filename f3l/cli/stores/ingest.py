"""The commands of a shared store: `f3l ingest`, `f3l erase` and `f3l store`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from f3l.base.durations import duration
from f3l.base.errors import Error
from f3l.base.words import counted, listed, show
from f3l.cli import engines, options, terminal
from f3l.cli.status import FAILED, WrongCall, blaming_the_call
from f3l.cli.stores import losses
from f3l.stores.retention import checked

if TYPE_CHECKING:
    from f3l.stores.overview import Overview


def ingest(
    path: Annotated[
        str | None,
        typer.Argument(metavar="[PATH]", help="Define the sources as these features read them, first."),
    ] = None,
    store: options.Store = None,
    events: options.Events = None,
    retention: Annotated[
        list[str] | None,
        typer.Option("--retention", metavar="NAME=SPAN", help="How long a source is kept: 30d, or forever."),
    ] = None,
    batch: Annotated[
        str | None,
        typer.Option("--batch", metavar="NAME", help="The batch's name. Default: the file's digest."),
    ] = None,
    prune: Annotated[
        bool,
        typer.Option(
            "--prune", help="Drop their sources' indexes and summaries that the features don't use."
        ),
    ] = False,
    registry: options.Registry = None,
    as_json: options.Json = False,
    dates: options.Dates = None,
    decimal: options.Decimal = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
) -> None:
    """Load events into a store: a folder, or Redis.

    With PATH or --registry, it first records each source's time column, keys and types, builds any new
    index or summary, and makes the folder if there is none. A batch is added only once, so a load that was
    cut short can be run again.

    \b
    Examples:
      f3l ingest features/ --store events/ --events ads=ads.parquet
      f3l ingest features/ --store redis://localhost --events ads=ads.parquet --retention ads=30d
      f3l ingest --store redis://localhost --events ads=today.csv
      f3l ingest --registry registry.db --store events/ --prune
    """
    from f3l.runtime.engine import catalog_of
    from f3l.runtime.trials import widest
    from f3l.stores.definition import definitions_in, outputs_of
    from f3l.stores.shared.batches import batch_names
    from f3l.stores.shared.store import definition_of, sources_of
    from f3l.tables.intake import as_table

    files = options.Files(dates, decimal, separator, encoding).events(events)
    given = options.pairs(retention, "--retention", "NAME=SPAN")
    with blaming_the_call("--retention: "):
        spans = checked({name: None if span == "forever" else span for name, span in given.items()})
    defines = path is not None or registry is not None
    if prune and not defines:
        raise WrongCall("--prune keeps what some features use: give PATH or --registry")
    if not (files or spans or defines):
        raise WrongCall("there is nothing to do: give --events, --retention, PATH or --registry")
    opened = options.open_store(store, may_make=defines)
    unit = (
        None if registry is None or path is not None else "any"
    )  # trials need their indexes and columns too
    catalog = widest(catalog_of(engines.load(path, registry=registry, unit=unit))) if defines else None
    if prune and catalog and catalog.unavailable:
        unread = listed(list(catalog.unavailable))
        raise Error(
            f"nothing was changed: --prune might drop what these need, which can't be loaded: {unread}"
        )
    configs = list(catalog.configs.values()) if catalog else []
    wanted = definitions_in(outputs_of(configs))
    engines.check_sources(opened, [*files, *spans], wanted)
    with losses.warning_of_dropped(opened, wanted.keys() | spans.keys()), terminal.warning_of("f3l.events"):
        opened.define(configs, retention=spans, prune=prune)
    names = batch_names(opened, files, batch)
    added = {}
    for source, file in files.items():
        table = as_table(file, f"source {source}")
        with terminal.warning_of("f3l.events"):
            added[source] = count = opened.append(source, table, batch=names[source])
        if count:
            losses.warn_of_expired(source, definition_of(opened, source), table)
        if not as_json:
            why = "" if count else " (it is empty, or was loaded before)"
            terminal.out(f"{show(source)}: added {counted(count, 'event')}{why}")
    if as_json:
        terminal.out_json({"added": added})
    elif not files:
        terminal.out(f"Defined {', '.join(map(show, sources_of(opened))) or 'no source'}.")


def erase(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The source to erase from.")],
    key: Annotated[
        list[str], typer.Option("--key", metavar="COLUMN=VALUE", help="Give it once for each column.")
    ],
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Remove a key's events from a store, under every index.

    \b
    Examples:
      f3l erase ads --key user_id=42 --store events/
      f3l erase ads --key user_id=42 --store redis://localhost
    """
    from f3l.tables.values import Text

    values = {name: Text(text) for name, text in options.pairs(key, "--key", "COLUMN=VALUE").items()}
    opened = options.open_store(store)
    engines.check_sources(opened, [source])
    count = opened.erase(source, values)
    if as_json:
        terminal.out_json({"erased": count})
    else:
        terminal.out(f"{show(source)}: erased {counted(count, 'event')}")


def show_store(store: options.Store = None, as_json: options.Json = False) -> None:
    """Show what a store holds of each source.

    That is its events, their span, its indexes, bytes, retention and format. The exit status is 1 where a
    source can't be read.

    \b
    Examples:
      f3l store --store events/
      f3l store --store redis://localhost --json
    """
    from f3l.stores.overview import Overview, overviews

    with options.open_store(store) as opened:
        found = overviews(opened)
    sources = {name: _facts(it) for name, it in found.items() if isinstance(it, Overview)}
    errors = {name: str(it) for name, it in found.items() if name not in sources}
    if as_json:
        terminal.out_json({"sources": sources, "errors": errors})
    else:
        for name, facts in sources.items():
            terminal.out(show(name))
            terminal.out_table(_rows(facts), "  ")
        for name, cause in errors.items():
            terminal.error(f"source {show(name)} can't be read: {cause}")
        if not found:
            terminal.out("The store has no source.")
    if errors:
        raise typer.Exit(FAILED)


def _facts(overview: Overview) -> dict[str, Any]:
    definition = overview.definition
    return {
        "format": overview.format,
        "migrating": overview.is_migrating,
        "events": overview.events,
        "at": definition.at,
        "oldest": _time(overview.oldest),
        "newest": _time(overview.newest),
        "indexes": definition.indexes,
        "building": definition.building,
        "summarising": overview.summarising,
        "bytes": overview.bytes,
        "retention": definition.retention and duration(definition.retention),
        "complete_since": _time(definition.complete_since),
    }


def _rows(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from f3l.stores.definition import by

    def when(name: str) -> str:
        return f"{facts[name]:%Y-%m-%dT%H:%M:%SZ}"

    yield "events", f"{facts['events']:,}"
    if facts["at"] is None:
        yield "span", "static"
    elif facts["events"]:
        yield "span", f"{when('oldest')} to {when('newest')}"
    for index in facts["indexes"] + facts["building"]:
        key = by(index)
        if index in facts["building"]:
            key += " (being built)"
        elif index in facts["summarising"]:
            key += " (its summaries are being built)"
        yield "index", key
    yield "bytes", f"{facts['bytes']:,}"
    since = f", complete since {when('complete_since')}" if facts["complete_since"] else ""
    yield "retention", (facts["retention"] or "forever") + since
    yield "format", str(facts["format"]) + " (its migration is unfinished)" * facts["migrating"]


def _time(nanoseconds: int | None) -> datetime | None:
    if nanoseconds is None:
        return None
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=nanoseconds // 1000)

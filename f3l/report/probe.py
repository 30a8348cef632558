"""One request's value at each node of a feature. Fusion erases most, so each becomes an output."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from f3l.base.errors import GraphError
from f3l.base.limits import INT_MAX
from f3l.graph import types
from f3l.graph.analysis import reaches, source_of
from f3l.graph.config import Annotations, make_config
from f3l.graph.maker import make
from f3l.graph.node import Node, is_open, root_of
from f3l.plan.budget.limits import Budget, OverBudget
from f3l.report.calls import Call
from f3l.report.sites import Placed, all_placed
from f3l.runtime.catalog import Catalog
from f3l.runtime.request import answer
from f3l.runtime.result import RequestResult, run_of

_ROWS = {"source": "event", "each": "item", "candidates": "candidate"}


def evaluated(
    nodes: Iterable[Node], catalog: Catalog, call: Call, budget: Budget | None = None
) -> RequestResult:
    """The nodes as features named by their IDs. Their plan runs once, so it builds and reads no summaries."""
    # No config here is stored, so each is given only its output.
    configs = {node.id: make_config(node.id, [node], Annotations()) for node in nodes}
    host = catalog.host._replace(tuning=catalog.host.tuning._replace(thresholds=None), budget=budget)
    return answer(Catalog(configs.values(), None, host, {}), *call)


class Probe:
    """Runs a feature's nodes, given in dependency order, in a small plan of their own.

    A source or a step gives how many events it keeps, and `group_by` how many each group has. An
    expression over columns gives for how many events it is not null, or for a condition, true. Those are
    the events of its site, or else of its origin. Where no site is given, a node has its first.

    A store that is remote, or drops old events, is read no further back than the feature reads it, and
    nor is any under a budget. `horizons` has that age, in nanoseconds, by the source's ID. A count of
    events that would itself be over the budget, or take a stage too many, is None.
    """

    def __init__(self, nodes: list[Node], catalog: Catalog, call: Call) -> None:
        self._catalog, self._call = catalog, call
        self._nodes = {node.id: node for node in nodes}
        self._placed = all_placed(nodes[-1])
        self._placed += [Placed(it.site) for it in self._placed if it.site]
        self._placed += [Placed(node.inputs[0]) for node in nodes if node.op == "lookup"]  # for their causes
        self._reaches = reaches(nodes)
        self._aggregates = [node for node in nodes if node.id in self._reaches]
        self._run(self._horizons(self._aggregates))
        if catalog.online.lacks_events:
            # Where the store refused only a source's longer windows, the others' steps still have counts.
            shorter = self._horizons(node for node in self._aggregates if self.cause(node) is None)
            if refused := {id_: age for id_, age in shorter.items() if self.cause(self._nodes[id_])}:
                self._run(self.horizons | refused)

    def cause(self, node: Node, site: Node | None = None) -> str | None:
        """Why the node is not ready, if it is not."""
        cause = self._error(node, site)
        return None if cause is None or (node.source_id and isinstance(cause, OverBudget)) else str(cause)

    def is_over_budget(self, node: Node) -> bool:
        return isinstance(self._error(node, None), OverBudget)

    def value(self, node: Node, site: Node | None = None) -> Any:
        """A list with an item for each candidate, where the node has one. None where it is not ready."""
        output = self._output(node, site)
        return self._values.get(output.id) if output else None

    def at(self, node: Node, candidate: int, site: Node | None = None) -> Any:
        return self._pick(self._output(node, site), candidate)

    def values_taken(self, aggregate: Node, candidate: int) -> int | None:
        """How many of its events have a value that is not null. None where it takes no expression."""
        taken: int | None = self._pick(self._taken.get(aggregate.id), candidate)
        return taken

    def row_of(self, node: Node) -> str:
        """What the rows are called that a step or an expression over columns counts."""
        return _ROWS[root_of(self._nodes[node.source_id or ""]).op]

    def _output(self, node: Node, site: Node | None) -> Node | None:
        return self._outputs.get(Placed(node, site).key)

    def _error(self, node: Node, site: Node | None) -> str | None:
        output = self._output(node, site)
        return self._errors.get(output.id) if output else None

    def _pick(self, output: Node | None, candidate: int) -> Any:
        value = self._values.get(output.id) if output else None
        return value[candidate] if output and output.per_candidate and value is not None else value

    def _horizons(self, aggregates: Iterable[Node]) -> dict[str, int]:
        is_metered = self._catalog.host.budget is not None
        if not self._catalog.online.lacks_events and not is_metered:
            return {}
        horizons: dict[str, int] = {}
        for aggregate in aggregates:
            source = root_of(aggregate)
            if source.timed and (is_metered or source_of(source).name not in (self._call.events or ())):
                horizons[source.id] = max(horizons.get(source.id, 0), self._reaches[aggregate.id].far)
        return horizons

    def _run(self, horizons: dict[str, int]) -> None:
        self.horizons = {source: age for source, age in horizons.items() if age < INT_MAX}
        self._within: dict[str, Node] = {}
        self._outputs: dict[tuple[str, str | None], Node] = {}
        for placed in self._placed:
            with suppress(GraphError):  # a `rank` takes no stage, and a count of its candidates does
                self._outputs[placed.key] = output = self._output_for(*placed)
                self._outputs.setdefault((placed.node.id, None), output)
        self._taken = {
            node.id: make(".count", node.inputs)
            for node in self._aggregates
            if node.inputs[1:] and node.op != ".rank" and not is_open(node.inputs[0])
        }
        outputs = [*self._outputs.values(), *self._taken.values()]
        result = evaluated(outputs, self._catalog, self._call, self._catalog.host.budget)
        (run, causes), names = run_of(result), result.features
        self._values, self._errors = result.to_dict(), {names[at]: causes[node] for at, node in run.unready()}

    def _output_for(self, node: Node, site: Node | None) -> Node:
        if node.source_id is None:
            return node
        if node.type == types.EVENTS:
            return make(".count", (self._within_horizon(node),))
        if node.type == types.GROUPS:
            events, key = node.inputs
            return make(".count", (make(".group_by", (self._within_horizon(events), key)),))
        events = self._within_horizon(site or self._nodes[node.source_id])
        if events.op == "candidates":  # whose only expression is the `and` of filters in a row
            return make(".count", (make(".where", (events, node)),))
        return make(".sum" if is_condition(node) else ".count", (events, node))

    def _within_horizon(self, events: Node) -> Node:
        """A window after an `explode`, or after a step that reads the order, would not lessen the read."""
        if (age := self.horizons.get(root_of(events).id)) is None:
            return events
        if events.id not in self._within:
            count = make(".count", (events,))
            reach = reaches(_chain_of(count))[count.id]
            is_kept = reach.is_settled or reach.far <= age
            self._within[events.id] = events if is_kept else make(".window", (events,), (age, 0))
        return self._within[events.id]


def is_condition(node: Node) -> bool:
    """Whether its count is of the events for which it is true. A lookup's is of those with any value."""
    return node.type == types.BOOL and node.op != "lookup"


def _chain_of(last: Node) -> list[Node]:
    chain = [last]
    while chain[-1].op[0] == ".":
        chain.append(chain[-1].inputs[0])
    return chain[::-1]

import logging
from collections import Counter
from textwrap import indent
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandParser

from console.management import isolation
from console.management.base import SignoffCommand
from runner import Graph, registry
from runner.testing import play


class Command(SignoffCommand):
    help = "Play the graphs' scenarios on the real engine, in a throwaway database. Exits with 1 unless they all pass."
    migrates = loads_graphs = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("graphs", nargs="*", metavar="GRAPH", help="by default, every loaded graph")

    def execute(self, *args: Any, **options: Any) -> str | None:
        if not isolation.is_isolated():
            raise ImproperlyConfigured("This process uses the real database. Run `signoff gate` as a command.")
        return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        alerts = logging.getLogger("signoff.alerts")
        alerts.disabled = True  # scenarios raise them on purpose
        try:
            self._judge(*args, **options)
        finally:
            alerts.disabled = False

    def _judge(self, *args: Any, **options: Any) -> None:
        named = {registry.get(name).name for name in options["graphs"]}
        tally: Counter[str] = Counter()
        for (name, _), graph in sorted(registry.loaded().items()):
            if name in named or not named:
                tally += self._play(graph)
        counts = f"{tally['pass']} passed, {tally['FAIL']} failed"
        if bare := tally["bare"]:
            counts += f", {bare} graph{'s' * (bare > 1)} with no scenarios"
        if tally["pass"] and not tally["FAIL"]:
            self.stdout.write(f"The gate passed: {counts}.")
        else:
            self.stdout.write(f"The gate failed{'' if tally['FAIL'] else ', since it ran nothing'}: {counts}.")
            raise SystemExit(1)

    def _play(self, graph: Graph[Any]) -> Counter[str]:
        self.stdout.write(f"{graph.name} v{graph.version}{'' if graph.scenarios else ': no scenarios'}")
        tally = Counter(bare=int(not graph.scenarios))
        for scenario in graph.scenarios.values():
            problems = play(graph, scenario)
            verdict = "FAIL" if problems else "pass"
            tally[verdict] += 1
            self.stdout.write(f"  {verdict}  {scenario.name}")
            for problem in problems:
                self.stdout.write(indent(problem, " " * 8))
        self.stdout.write()
        return tally

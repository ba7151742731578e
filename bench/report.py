"""Figures beside their targets, printed as report.h prints them."""

from dataclasses import dataclass


@dataclass
class Report:
    missed: int = 0

    def heading(self, text: str) -> None:
        print(f"\n{text}", flush=True)

    def figure(self, what: str, value: float, unit: str) -> None:
        number = f"{value:9d}" if isinstance(value, int) else f"{value:9.3f}"
        print(f"  {what:62}{number} {unit}", flush=True)

    def at_most(self, what: str, value: float, unit: str, most: float) -> None:
        self._target(what, value, f"{unit:6} at most {most}", value <= most)

    def at_least(self, what: str, value: float, unit: str, least: float) -> None:
        self._target(what, value, f"{unit:6} at least {least}", value >= least)

    def _target(self, what: str, value: float, target: str, met: bool) -> None:
        self.missed += not met
        self.figure(what, value, f"{target}: {'met' if met else 'MISSED'}")

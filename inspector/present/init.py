"""The words of the Init tab, and the page that it saves."""

from __future__ import annotations

import math
from collections.abc import Mapping

from markupsafe import Markup

from nanscope.engine.init.lab import Trial
from nanscope.engine.init.preview import Preview
from nanscope.engine.init.results import Direction, Fault, Mark, Propagation, why_no_gradient
from nanscope.engine.init.schemes import Law
from nanscope.engine.reports.base import Provenance
from nanscope.engine.wording import figure

from ..markup.elements import code, facts, html, join, muted, swatch
from ..plots.propagation import depth_plot, ridge_plot
from ..plots.weights import weights_plot
from .content import Page, Section

DEPTH_TITLES = {
    Direction.FORWARD: "Signal by depth",
    Direction.BACKWARD: "Gradient by depth, flowing right to left",
}


def legend(results: Mapping[str, Propagation]) -> Markup:
    entries = [swatch(colour, result.initialiser.label) for colour, result in results.items()]
    return join([*entries, muted("dashed: theory")], " \N{EM SPACE}")


def formula(law: Law) -> Markup:
    return html("<strong>{}</strong><br>{}", law.distribution, muted(law.formula))


def last_layer(result: Propagation) -> Markup:
    layer = result.layers[-1]
    return facts(
        {
            "Last signal": layer.forward.rms,
            "First gradient": result.layers[0].backward.rms,
            "Dead at the end": f"{layer.dead_share:.0%}",
            "Saturated": f"{layer.saturated_share:.0%}",
        }
    )


def headline(results: Mapping[str, Propagation]) -> str:
    if not results:
        return "Choose a scheme."
    network = next(iter(results.values())).network
    outcomes = "; ".join(f"{r.initialiser.label} {_outcome(r)}" for r in results.values())
    layers = f"{network.depth} {network.activation} layer{'s' * (network.depth > 1)}"
    return f"A signal of size 1, through {layers} in {network.dtype}: {outcomes}."


def _outcome(result: Propagation) -> str:
    for mark in result.marks:
        if mark.direction is Direction.FORWARD and mark.fault is not Fault.UNDERFLOW:
            return f"{mark.fault} at layer {mark.layer}"
    last = result.layers[-1].forward.rms
    verb = "keeps it at" if abs(math.log10(last)) < 1 else "grows to" if last > 1 else "fades to"
    return f"{verb} {figure(last, 2)}"


def _sentence(mark: Mark, result: Propagation) -> str:
    has_cause = (mark.direction, mark.fault) == (Direction.BACKWARD, Fault.VANISH)
    return (has_cause and why_no_gradient(result)) or f"The {mark}."


def lab_page(trials: Mapping[str, Trial]) -> Page:
    """The Init tab's saved page. `trials` maps each colour to its trial."""
    results = {colour: trial.propagation for colour, trial in trials.items()}
    network = next(iter(results.values())).network
    settings = {
        "Width": network.width,
        "Batch": network.batch,
        "Residual": "yes" if network.residual else "no",
        "Normalisation": network.normalisation or "none",
    }
    sections = [Section("Network", [facts(settings)])]
    sections += [
        Section(title, [legend(results), depth_plot(results, direction)])
        for direction, title in DEPTH_TITLES.items()
    ]
    for colour, trial in trials.items():
        weights, result = trial.weights, trial.propagation
        blocks: list[object] = [str(weights)]
        if isinstance(weights, Preview):
            sample = weights_plot(weights.sample, {colour: weights.law.distribution}, fill=colour)
            blocks = [formula(weights.law), code(weights.line), sample]
        blocks += [
            ridge_plot(result, colour),
            last_layer(result),
            *(_sentence(mark, result) for mark in result.marks),
        ]
        sections.append(Section(result.initialiser.label, blocks))
    return Page(
        title="Initialisation",
        headline=headline(results),
        sections=sections,
        provenance=Provenance(seed=network.seed),
    )

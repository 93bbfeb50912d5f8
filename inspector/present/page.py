"""One self-contained HTML page of a result, which opens offline."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from markupsafe import Markup

from nanscope.engine.access import PathLike
from nanscope.engine.reports.base import Provenance, Report
from nanscope.engine.wording import some
from nanscope.engine.writing import atomic_write

from ..markup.elements import facts, html, join, notice, verdict_banner
from ..markup.resources import asset, icon_url, stylesheet
from . import diff, fix, run, scan, trace, watch
from .content import Page, Section
from .figures import Figures

# Whatever a name may hold, the page can fetch nothing.
_POLICY = (
    "default-src 'none'; img-src data: blob:; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline' 'unsafe-eval'"
)
_CENTRE_GRAPHS = Markup(f"<script>{asset('scripts/centre_graphs.js')}</script>\n")
_NAMES_IN_TITLE = 2
# Each imports the plotting libraries only for a page that has a plot, because they take seconds.
_SECTIONS: Mapping[str, Callable[[Any], list[Section]]] = {
    "scan": scan.sections,
    "run": run.sections,
    "trace": trace.sections,
    "diff": diff.sections,
    "fix": fix.sections,
    "watch": watch.sections,
}


def write_page(report: Report, path: PathLike, *, force: bool = False) -> Path:
    sources = (*report.provenance.files, *report.provenance.input_files)
    with atomic_write(path, force=force, sources=sources) as scratch:
        scratch.write_text(render(page_of(report)), encoding="utf-8")
    return Path(path)


def page_of(report: Report, sections: Sequence[Section] | None = None) -> Page:
    """The page of a report, with its command's sections unless others are given."""
    names = [PurePath(file).name for file in report.provenance.files]
    subject = " and ".join(names) if len(names) <= _NAMES_IN_TITLE else some(names, 1)
    return Page(
        title=f"nanscope {report.command} {subject}".strip(),
        headline=report.headline,
        verdict=report.verdict,
        warnings=report.warnings,
        provenance=report.provenance,
        sections=_SECTIONS[report.command](report) if sections is None else sections,
    )


def render(page: Page) -> str:
    figures = Figures()
    sections = [*page.sections, _provenance(page.provenance)]
    body = join(_section(section, figures) for section in sections if section.blocks)
    if page.verdict is None:
        lead = notice("\n".join([page.headline, *page.warnings]))
    else:
        lead = verdict_banner(page.verdict, page.headline, page.warnings)
    document = html(
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" content="{0}">'
        '<title>{1}</title><link rel="icon" href="{2}"><style>{3}</style></head>\n'
        '<body><main><h1><img src="{2}" alt="">{1}</h1>{4}{5}</main>\n{6}</body></html>\n',
        _POLICY,
        page.title,
        icon_url(),
        Markup(stylesheet("content", "graph", *page.stylesheets, "page")),
        lead,
        body,
        figures.scripts() + (_CENTRE_GRAPHS if 'class="ns-scrolled"' in body else ""),
    )
    return str(document)


def _section(section: Section, figures: Figures) -> Markup:
    def block(content: object) -> Markup:
        if isinstance(content, Markup):
            return html("<div>{}</div>", content)
        return html("<p>{}</p>", content) if isinstance(content, str) else figures.add(content)

    blocks = join(map(block, section.blocks))
    return html("<section><h2>{}</h2>{}</section>", section.title, blocks)


def _provenance(record: Provenance) -> Section:
    run = {
        "Files": ", ".join(record.files),
        "Input files": ", ".join(record.input_files),
        "Provider": record.provider,
        "Machine": ", ".join(filter(None, [record.architecture, record.gpu])),
        "Seed": None if record.seed is None else str(record.seed),
    }
    known = {label: value for label, value in run.items() if value}
    return Section("How this was made", [facts(known), facts(record.versions)])

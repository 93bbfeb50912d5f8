"""The Lessons tab: one step at a time, with every setting in the page's address."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from functools import partial
from typing import Any

import panel as pn

from nanscope.assets.lessons import LESSONS

from ..lessons.commands import Commands
from ..lessons.display import STYLE, FindingCard
from ..lessons.figures import Finding
from ..lessons.source import Choice, Control, LessonStep, Setting
from ..markup.elements import Tone, facts, notice
from ..present.content import Page, Section
from ..widgets.component import Component
from ..widgets.download import SavePage
from ..widgets.layout import row, stack, toolbar
from ..widgets.task import Task
from ..widgets.text import Text
from ..workspace.state import Tab, Workspace
from ..workspace.work import Request

_SIDE = "ns-lesson-side"
_PLOT_HEIGHT = "calc(var(--ns-lesson-height) - 5.6 * var(--ns-lesson-text))"
_QUESTION = """<div class="ns-question">

{question}

<details><summary>Answer</summary>

{answer}

</details></div>"""


class LessonsView(Component):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._number = 0
        self._settings: dict[str, Setting] = {}
        self.page: Page | None = None
        self._one_at_a_time = threading.Lock()
        large: dict[str, Any] = {"stylesheets": [STYLE]}
        titles = {f"{number}. {lesson.title}": number for number, lesson in LESSONS.items()}
        self.menu = pn.widgets.Select(options=titles, width=430, css_classes=[_SIDE], **large)
        self.steps = pn.widgets.RadioButtonGroup(**large)
        self.problems = Text()
        self.controls = toolbar()
        self.task = Task(workspace)
        self.finding = FindingCard(plot_height=_PLOT_HEIGHT)
        self._explanation, self._question = (
            pn.pane.Markdown(
                margin=0,
                sizing_mode="stretch_width",
                disable_anchors=True,
                disable_math=True,
                **large,
            )
            for _ in range(2)
        )
        side = self._explanation, self.controls, self._question
        self._layout = stack(
            toolbar(self.menu, self.steps, SavePage(workspace, lambda: self.page), self.task),
            self.problems,
            row(stack(*side, width=430, css_classes=[_SIDE], **large), self.finding),
            css_classes=["ns-lessons"],
            **large,
        )
        self._addressed: object = None  # the lesson and settings last put in the address
        self._watch(self._choose_lesson, self.menu)
        self._watch(self._show_step, self.steps)
        workspace.follow(Tab.LESSONS, self._follow_address, "lesson", "settings")

    @property
    def _step(self) -> LessonStep:
        return LESSONS[self._number].steps[int(self.steps.value) - 1]

    def _choose_lesson(self) -> None:
        self._open(self.menu.value, {})

    def _follow_address(self) -> None:
        asked = self._workspace.lesson, self._workspace.settings.get(Tab.LESSONS, {})
        if asked != self._addressed:
            self._open(*asked)

    def _open(self, asked: int | None, query: Mapping[str, str]) -> None:
        self._number = asked if asked is not None and asked in LESSONS else min(LESSONS)
        lesson = LESSONS[self._number]
        places = Choice("step", "Step", tuple(range(1, len(lesson.steps) + 1)))
        known = {**lesson.controls, places.name: places}
        given = {name: known[name].read(text) for name, text in query.items() if name in known}
        self._settings = {name: value for name, value in given.items() if value is not None}
        place = self._settings.pop(places.name, places.default)
        problems = [
            f"The address's {name} is ignored: it must be {known[name].hint}."
            for name, value in given.items()
            if value is None
        ]
        if asked not in (None, self._number):
            problems.insert(0, f"There is no lesson {asked}: they run from 1 to {max(LESSONS)}.")
        with self._quietly():
            self.menu.value = self._number
            self.steps.param.update(options={f"Step {n}": n for n in places.options}, value=place)
        self._show_step()
        self.problems.object = notice("\n".join(problems), Tone.WARN) if problems else ""

    def _show_step(self) -> None:
        step = self._step
        self.problems.object = ""
        self._explanation.object = f"## {step.title}\n\n{step.explanation}"
        self._question.object = _QUESTION.format(question=step.question, answer=step.answer)
        self.controls.objects = [self._widget(control) for control in step.controls]
        self.finding.clear()
        self._compute()

    def _widget(self, control: Control) -> pn.widgets.Widget:
        make: Any
        if isinstance(control, Choice):
            make = partial(pn.widgets.Select, options=list(control.options))
        else:
            kind = pn.widgets.IntSlider if isinstance(control.step, int) else pn.widgets.FloatSlider
            make = partial(kind, start=control.start, end=control.end, step=control.step)
        value = self._settings.get(control.name, control.default)
        widget: pn.widgets.Widget = make(
            label=control.label,
            value=value,
            width=205,
            css_classes=["ns-setting"],
            stylesheets=[STYLE],
        )
        widget.param.watch(lambda event: self._change(control.name, event.new), "value")
        return widget

    def _change(self, name: str, value: Setting) -> None:
        # A slider's steps add up to values such as 1.4000000000000001.
        self._settings[name] = round(value, 6) if isinstance(value, float) else value
        self._compute()

    def _compute(self) -> None:
        step, settings, policy = self._step, dict(self._settings), self._workspace.policy
        self._write_address()

        def work(request: Request) -> Finding:
            # A step cannot be stopped midway, so the positions that a slider passed never begin.
            with self._one_at_a_time:
                request.progress()
                return step.run(settings, Commands(request, policy))

        def draw(finding: Finding) -> None:
            self.finding.draw(finding)
            chosen = {one.label: settings.get(one.name, one.default) for one in step.controls}
            section = Section(step.title, [facts(chosen), *finding.figures])
            title = f"Lesson {self._number}: {LESSONS[self._number].title}"
            self.page = Page(
                title=title, headline=finding.sentence, sections=[section], stylesheets=["lesson"]
            )

        self.page = None
        self.task.start(work, draw, label="Computing", failed=self.finding.clear)

    def _write_address(self) -> None:
        """Defaults are left out."""
        controls, workspace = LESSONS[self._number].controls, self._workspace
        changed = {k: str(v) for k, v in self._settings.items() if v != controls[k].default}
        ours = ({"step": str(self.steps.value)} if self.steps.value > 1 else {}) | changed
        self._addressed = self._number, ours
        workspace.param.update(
            lesson=self._number, settings={**workspace.settings, Tab.LESSONS: ours}
        )

// Patches for faults of BokehJS that a page which changes as much as ours runs into.

function patchBokehJS(frame) {
  layOutOnce(frame);
  guardUndrawnWidgets();
  clearWholeCanvases();
  makeLabelsClickable();
}

// It lays out and paints the whole page after every single change, which is slow, and can catch a
// plot between its old data and its new. Once before each frame is enough.
function layOutOnce(frame) {
  const layOut = Object.getPrototypeOf(frame).invalidate_layout.bind(frame);
  const measure = Object.getPrototypeOf(frame).compute_layout.bind(frame);
  let pending = false;
  // A resize in between would measure a new plot that has no layout yet.
  frame.compute_layout = () => pending || measure();
  frame.invalidate_layout = () => {
    if (pending) return;
    pending = true;
    requestAnimationFrame(() => {
      pending = false;
      if (frame.el.isConnected) layOut();
    });
  };
}

// A widget or a text that changes before it is first drawn throws, and the rest of that message is
// lost. So such a change waits until the drawing is done.
function guardUndrawnWidgets() {
  const { prototype } = Bokeh.require("@bokehjs/models/widgets/widget").WidgetView;
  const { connect, render } = Object.getPrototypeOf(prototype);
  prototype.render = function () {
    render.call(this);
    this.isDrawn = true;
    for (const change of this.earlyChanges?.splice(0) ?? []) queueMicrotask(change);
  };
  prototype.connect = function (signal, slot) {
    return connect.call(this, signal, (...args) => {
      if (this.isDrawn) slot.apply(this, args);
      else (this.earlyChanges ??= []).push(() => slot.apply(this, args));
    });
  };
}

// It clears a canvas from half a pixel in, so a transparent plot keeps a sliver of its past.
function clearWholeCanvases() {
  Bokeh.require("@bokehjs/core/util/canvas").CanvasLayer.prototype.clear = function () {
    this.ctx.clearRect(-1, -1, this.bbox.width + 2, this.bbox.height + 2);
  };
}

// A checkbox ignores a click on its label.
function makeLabelsClickable() {
  const { prototype } = Bokeh.require("@bokehjs/models/widgets/checkbox").CheckboxView;
  const render = prototype.render;
  prototype.render = function () {
    render.call(this);
    this.label_el.onclick = () => this.checkbox_el.click();
  };
}

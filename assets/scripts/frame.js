// Repairs to BokehJS, which a page that changes as much as ours runs into.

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

// An input or a text that changes before it is first drawn throws, and the rest of that message is lost.
// Drawing reads the newest values anyway.
function guardUndrawnInputs() {
  const widgets = (name) => Bokeh.require(`@bokehjs/models/widgets/${name}`);
  const drawnParts = [
    [widgets("input_widget").InputWidgetView, "input_el"],
    [widgets("toggle_input").ToggleInputView, "label_el"],
    [Bokeh.Models["panel.models.markup.HTML"].prototype.default_view, "container"],
  ];
  for (const [{ prototype }, part] of drawnParts) {
    const connect = Object.getPrototypeOf(prototype).connect;
    prototype.connect = function (signal, slot) {
      return connect.call(this, signal, (...args) => this[part] && slot.apply(this, args));
    };
  }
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

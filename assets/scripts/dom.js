// Strings become text nodes, so nothing that a component shows can turn into markup.
function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

function follow(model, names, draw) {
  model.on(names, draw);
  draw();
}

function frameOf(view) {
  return view.model.css_classes.includes("ns-frame") ? view : frameOf(view.parent);
}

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

// A long name wraps after a dot or a slash, rather than inside a word or a number.
function breakable(text) {
  if (text.length > 500) return [text];
  return text.split(/(?<=\/|[^\d]\.|\.(?!\d))/).flatMap((part) => [part, element("wbr")]);
}

function follow(model, names, draw) {
  model.on(names, draw);
  draw();
}

function frameOf(view) {
  return view.model.css_classes.includes("ns-frame") ? view : frameOf(view.parent);
}

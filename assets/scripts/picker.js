export function render({ model }) {
  let answer = () => {};
  let latest = null; // the last conversation, until it ends
  const path = element("input", {
    class: "ns-input", type: "text", spellcheck: false,
    placeholder: model.placeholder, "aria-label": model.placeholder,
    onkeydown: (event) => { if (event.key === "Enter") openPath(); },
    // A suggestion that is picked arrives whole, unlike one that is being typed.
    oninput: (event) => {
      say("");
      if (model.mistyped && !path.value.trim()) converse(() => ask({ kind: "path", path: "" }));
      const isPicked = [undefined, "insertReplacementText"].includes(event.inputType);
      if (isPicked && model.suggestions.includes(path.value)) openPath();
    },
  });
  const known = element(
    "datalist", { id: "known" }, ...model.suggestions.map((value) => element("option", { value })),
  );
  if (model.suggestions.length) path.setAttribute("list", known.id);
  const chooser = element("input", {
    type: "file", multiple: "", hidden: "", onchange: () => upload([...chooser.files]),
  });
  const message = element("div", { hidden: "" });
  const veil = element("div", { class: "ns-drop", hidden: "" }, "Drop to open");
  const button = (label, onclick) => element("button", { class: "ns-button", onclick }, label);
  const line = element(
    "div", { class: "ns-line" },
    path, button("Open", openPath), button("Upload…", () => chooser.click()), chooser,
  );

  function say(text, failed = false) {
    message.textContent = text;
    message.hidden = !text;
    message.className = failed ? "ns-message ns-failed" : "ns-message";
    message.setAttribute("role", failed ? "alert" : "status");
  }

  // Each message waits for its answer, so a large file never piles up in memory.
  async function ask(request) {
    const reply = await new Promise((resolve) => { answer = resolve; model.send_msg(request); });
    if (reply.error) throw new Error(reply.error);
  }

  // What is asked during another opening waits for it, and so is what ends up open.
  function converse(talk) {
    const typed = path.value;
    const own = (latest ? latest.then(talk) : talk()).then(
      () => {
        if (path.value === typed) path.value = "";
        say("");
      },
      (error) => say(error.message, true),
    ).then(() => { if (latest === own) latest = null; });
    latest = own;
  }

  function openPath() {
    const request = { kind: "path", path: path.value };
    if (request.path.trim()) converse(() => ask(request));
    else chooser.click();
  }

  function upload(files) {
    chooser.value = ""; // or the same file could not be chosen again
    if (files.length === 0) return;
    converse(async () => {
      await ask({ kind: "begin", files: files.map(({ name, size }) => [name, size]) });
      for (const [index, file] of files.entries()) {
        for (let start = 0; start < file.size; start += model.chunk_bytes) {
          say(`Uploading ${file.name}: ${Math.floor((100 * start) / file.size)}%`);
          const data = await file.slice(start, start + model.chunk_bytes).arrayBuffer();
          await ask({ kind: "chunk", index, data });
        }
      }
      await ask({ kind: "end" });
    });
  }

  // Every tab's box for this field holds the refused path, until one of them mends it.
  let refused = "";
  follow(model, ["mistyped"], () => {
    if (path.value === refused) {
      path.value = model.mistyped;
      if (!model.mistyped) say("");
    }
    refused = model.mistyped;
  });

  const root = element("div", {}, line, known, message, veil);
  const target = model.whole_page ? window : root;
  const listening = new AbortController();
  const onFiles = (type, handle) => target.addEventListener(type, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    handle(event);
  }, { signal: listening.signal });
  let fade;
  onFiles("dragover", () => {
    veil.hidden = !model.whole_page;
    clearTimeout(fade);
    fade = setTimeout(() => { veil.hidden = true; }, 400);
  });
  onFiles("drop", (event) => { veil.hidden = true; upload([...event.dataTransfer.files]); });
  model.on("msg:custom", (reply) => answer(reply));
  model.on("remove", () => listening.abort());
  return root;
}

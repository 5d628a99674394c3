function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// A chart's values can be read without a mouse: by a tap, by the arrow keys, or in a table.
function offerValues(element, spec, view) {
  const fields = spec.encoding.tooltip;
  const rows = spec.data.values;
  const shown = (row, { field, format }) => (format ? view.locale().format(format)(row[field]) : `${row[field]}`);
  const readout = add(element.parentElement, "p", { className: "readout quiet", ariaLive: "polite" });
  const read = (row) => (readout.textContent = fields.map((each) => `${each.field}: ${shown(row, each)}`).join(" · "));
  let place = -1;
  Object.assign(element, { tabIndex: 0, role: "group", ariaLabel: "Chart. The arrow keys read its values." });
  view.addEventListener("click", (_, mark) => fields[0].field in (mark?.datum ?? {}) && read(mark.datum));
  element.addEventListener("keydown", (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (step) read(rows[(place = Math.min(Math.max(place + step, 0), rows.length - 1))]);
  });

  const folded = add(element.parentElement, "details", { className: "values" });
  add(folded, "summary", { textContent: "Values" });
  const table = add(folded, "table");
  const head = add(add(table, "thead"), "tr");
  for (const { field, format } of fields) add(add(head, "th", { className: format ? "n" : "" }), "button", { textContent: field });
  const body = add(table, "tbody");
  for (const row of rows) {
    const line = add(body, "tr");
    for (const each of fields) {
      const cell = add(line, "td", { textContent: shown(row, each), className: each.format ? "n" : "" });
      if (typeof row[each.field] === "number") cell.dataset.value = row[each.field];
    }
  }
}

// A chart is drawn when it first shows, so that 200 intents cost no more than one.
const views = new Map();
async function draw(element) {
  const width = element.closest("details:not([open]), [hidden]") ? 0 : element.clientWidth;
  if (!width || element.dataset.width === `${width}`) return;
  element.dataset.width = width;
  if (views.has(element)) return (await views.get(element)).view.width(width).runAsync();
  const spec = JSON.parse(element.firstElementChild.textContent);
  Object.assign(spec, { width, autosize: { type: "fit-x", contains: "padding" } });
  spec.config.legend.columns = width > 800 ? 3 : 1;
  views.set(element, vegaEmbed(add(element, "div"), structuredClone(spec), { actions: false, renderer: "svg" }));
  offerValues(element, spec, (await views.get(element)).view);
}

const drawAll = () => document.querySelectorAll(".chart").forEach(draw);
document.addEventListener("toggle", drawAll, true);
addEventListener("resize", drawAll);

document.addEventListener("click", ({ target }) => {
  const heading = target.closest("th:has(button)");
  if (!heading) return;
  const wasDown = heading.ariaSort === "descending";
  const down = heading.ariaSort ? !wasDown : heading.classList.contains("n");
  for (const other of heading.parentElement.children) other.ariaSort = null;
  heading.ariaSort = down ? "descending" : "ascending";
  const body = heading.closest("table").tBodies[0];
  const compare = (...rows) => {
    const [a, b] = rows.map((row) => row.cells[heading.cellIndex]);
    if ("value" in a.dataset) return a.dataset.value - b.dataset.value;
    return a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
  };
  body.append(...[...body.rows].sort((a, b) => (down ? compare(b, a) : compare(a, b))));
});

// Browsers restore a form's values after Back or a reload, so the page is always made to follow them.
function followForms() {
  const picked = Number(document.getElementById("buyers")?.value);
  document.querySelectorAll(".buyers").forEach((panel, place) => (panel.hidden = place !== picked));
  for (const box of document.querySelectorAll("[data-filters]")) {
    for (const entry of document.getElementById(box.dataset.filters).children) {
      const words = [...entry.querySelectorAll("summary bdi, .term")].map((part) => part.textContent);
      entry.hidden = !words.join(" ").toLowerCase().includes(box.value.toLowerCase());
    }
  }
  drawAll();
}

document.addEventListener("input", followForms);
addEventListener("pageshow", () => setTimeout(followForms));
followForms();

document.addEventListener("click", ({ target }) => {
  const intent = document.getElementById(target.closest("a[href^='#intent-']")?.hash.slice(1));
  if (intent) Object.assign(intent, { open: true, hidden: false });
});

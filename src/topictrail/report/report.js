const views = {};

// A chart is drawn when its section is open, so that 200 intents cost no more than one.
async function draw(element) {
  if (element.dataset.drawn || element.closest("details:not([open])")) return;
  element.dataset.drawn = "yes";
  const spec = JSON.parse(element.firstElementChild.textContent);
  spec.width = "container";
  spec.autosize = { type: "fit-x", contains: "padding" };
  spec.config.legend.columns = element.clientWidth > 700 ? 3 : 1;
  const { view } = await vegaEmbed(element, spec, { actions: false, renderer: "svg" });
  views[element.dataset.name] = view;
}

const drawAll = () => document.querySelectorAll(".chart").forEach(draw);
document.addEventListener("toggle", drawAll, true);
drawAll();

document.getElementById("buyers")?.addEventListener("change", (event) => {
  views.intent_steps.signal("buyers", event.target.value).runAsync();
});

for (const box of document.querySelectorAll("[data-filters]")) {
  box.addEventListener("input", () => {
    for (const entry of document.getElementById(box.dataset.filters).children) {
      const words = [...entry.querySelectorAll("summary bdi, bdi.chip")].map((part) => part.textContent);
      entry.hidden = !words.join(" ").toLowerCase().includes(box.value.toLowerCase());
    }
  });
}

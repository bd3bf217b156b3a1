// The page is complete without this script, which adds sorting, picking, filtering and saving.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
for (const control of all("[data-needs-script]")) control.hidden = false;

function sortBy(heading, sign) {
  const table = heading.closest("table");
  for (const other of all("th[aria-sort]", table)) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const key = (row) => sign * Number(row.cells[heading.cellIndex].dataset.key);
  const rows = [...table.tBodies[0].rows];
  table.tBodies[0].append(...rows.sort((a, b) => isNaN(key(a)) - isNaN(key(b)) || key(a) - key(b)));
}

// The first press puts the best first, and the next turns the order round.
for (const heading of all("th[data-better]")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => {
    sortBy(heading, { ascending: -1, descending: 1 }[heading.ariaSort] ?? -heading.dataset.better);
  });
}

const [menu, filter] = ["select", "input"].map((tag) => document.querySelector(`#leaderboard ${tag}`));

function pickEnv() {
  const env = menu.value;
  for (const part of all("[data-overall]")) part.hidden = env !== "";
  for (const part of all("[data-if-picked]")) part.hidden = env === "";
  for (const part of all("[data-env]")) part.hidden = env ? part.dataset.env !== env : "ifPicked" in part.dataset;
  document.body.classList.toggle("picked", env !== "");
  const [place, picked] = all("#leaderboard th.place, #leaderboard th[data-env]:not([hidden])");
  sortBy(picked ?? place, -(picked ?? place).dataset.better);
  if (filter) filterRows();
}

function filterRows() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of all("#leaderboard tbody tr")) {
    const text = all(".name, .standing:not([hidden])", row).map((cell) => cell.textContent).join(" ");
    row.hidden = !words.every((word) => text.toLowerCase().includes(word));
  }
}

menu?.addEventListener("change", pickEnv);
filter?.addEventListener("input", filterRows);
// After Back, the browser puts the controls as they were left, and says nothing of it.
addEventListener("pageshow", () => setTimeout(() => (menu?.value ? pickEnv() : filter?.value && filterRows())));

addEventListener("beforeprint", () => {
  const folded = all("details:not([open])");
  for (const part of folded) part.open = true;
  addEventListener("afterprint", () => folded.forEach((part) => (part.open = false)), { once: true });
});

// A name in a legend picks its curve out, in every figure.
for (const button of all(".legend button")) {
  button.addEventListener("click", () => {
    const picked = button.ariaPressed === "true" ? null : button.dataset.series;
    for (const part of all("[data-series]")) {
      part.classList.toggle("faded", picked !== null && part.dataset.series !== picked);
      if (part.matches("button")) part.ariaPressed = String(part.dataset.series === picked);
    }
  });
}

// The figure's panels one under another, and then its legend.
function asFile(figure) {
  const add = (parent, name, attributes) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const pair of Object.entries(attributes)) element.setAttribute(...pair);
    return parent.appendChild(element);
  };
  const file = add(document.createDocumentFragment(), "svg", {});
  let [width, y] = [0, 0];
  for (const panel of all(".panel:not([hidden]) > svg", figure)) {
    const box = panel.viewBox.baseVal;
    add(file, "svg", { y, width: box.width, height: box.height }).append(...panel.cloneNode(true).childNodes);
    [width, y] = [Math.max(width, box.width), y + box.height];
  }
  for (const { dataset } of all(".legend button", figure)) {
    y += 11;
    add(file, "rect", { x: 20, y: y - 4, width: 12, height: 3, fill: dataset.series });
    add(file, "text", { x: 37, y, style: "font: 8px sans-serif" }).textContent = dataset.label;
    width = Math.max(width, 45 + 4.6 * dataset.label.length);
  }
  file.setAttribute("viewBox", `0 0 ${width} ${y + 6}`);
  return new Blob([new XMLSerializer().serializeToString(file)], { type: "image/svg+xml" });
}

for (const button of all("button[data-file]")) {
  button.addEventListener("click", () => {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(asFile(button.closest("figure")));
    link.download = button.dataset.file;
    link.click();
  });
}

// In MLflow's viewer the page is a sandboxed frame, where a link to a section goes nowhere.
for (const link of window.top === window ? [] : all("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.hash).scrollIntoView();
    document.querySelector(link.hash).focus();
  });
}

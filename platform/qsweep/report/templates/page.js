// The page is complete without this script, which adds sorting, filtering and saving.
for (const control of document.querySelectorAll("[hidden]")) control.hidden = false;

const rows = [...document.querySelectorAll("#leaderboard tbody tr")];

document.querySelector("#leaderboard input")?.addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = `${row.cells[1].textContent} ${row.cells[2].textContent}`.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
});

const headings = [...document.querySelectorAll("#leaderboard thead th")];
headings.forEach((heading, column) => {
  if (rows[0]?.cells[column].dataset.key === undefined) return;
  heading.style.cursor = "pointer";
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const key = (row) => sign * Number(row.cells[column].dataset.key);
    const sorted = [...rows].sort((a, b) => isNaN(key(a)) - isNaN(key(b)) || key(a) - key(b));
    rows[0].parentNode.append(...sorted);
  });
});

for (const button of document.querySelectorAll("button[data-file]")) {
  button.addEventListener("click", () => {
    const svg = new XMLSerializer().serializeToString(button.closest("figure").querySelector("svg"));
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([svg], { type: "image/svg+xml" }));
    link.download = button.dataset.file;
    link.click();
  });
}

// In MLflow's viewer the page is a sandboxed frame, where a link to a section goes nowhere.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.hash).scrollIntoView();
  });
}

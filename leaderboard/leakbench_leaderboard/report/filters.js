// Shows the ranked tables that match the form, a few at a time.
const STEP = 8;
const form = document.querySelector("#filters");
const more = document.querySelector("#more");
const tables = [...document.querySelectorAll(".protocol")];
let limit = STEP;

function show() {
  const { attack, metric, text, ...exact } = Object.fromEntries(new FormData(form));
  const words = text.toLowerCase().split(/\s+/);
  const wanted = (row) => !attack || row.dataset.attack === attack;
  const rows = (table) => [...table.querySelector("tbody").rows];
  const matching = tables.filter((table) =>
    (metric ? table.dataset.metric === metric : "main" in table.dataset) &&
    Object.entries(exact).every(([name, value]) => !value || table.dataset[name] === value) &&
    (!attack || rows(table).some(wanted)) &&
    words.every((word) => !word || table.textContent.toLowerCase().includes(word)));
  const visible = new Set(matching.slice(0, limit));
  for (const table of tables) table.classList.toggle("visible", visible.has(table));
  for (const table of visible) for (const row of rows(table)) row.hidden = !wanted(row);
  more.hidden = visible.size === matching.length;
  document.querySelector("#count").textContent =
    matching.length ? `Showing ${visible.size} of ${matching.length} tables.` : "No table matches.";
}

form.addEventListener("input", () => { limit = STEP; show(); });
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", () => { limit += 3 * STEP; show(); });
show();

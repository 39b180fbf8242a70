// Tables that sort, search and unfold, and whose rows lead where their link does.

import { html } from "./dom.js";
import { follow, onLink } from "./links.js";

const FEW = 12; // rows, which need no search
const byText = new Intl.Collator("en", { numeric: true }).compare;
const counted = (number) => number.toLocaleString("en");

export function enliven(holder) {
  const body = holder.querySelector("tbody");
  for (const heading of holder.querySelectorAll("th")) makeSortable(heading, body);
  body.onclick = ({ target }) => {
    const row = target.closest("tr"), link = row?.querySelector("a");
    if (!link || !getSelection().isCollapsed) return;
    body.querySelector(".current")?.classList.remove("current");
    row.classList.add("current");
    if (target !== link) follow(link.hash);
  };
  if (body.rows.length > FEW || holder.id) addSearch(holder, body);
}

function makeSortable(heading, body) {
  const button = html("button", {}, heading.textContent), numeric = heading.matches(".number");
  heading.replaceChildren(button);
  button.onclick = () => {
    const rising = heading.ariaSort ? heading.ariaSort === "descending" : !numeric, sign = rising ? 1 : -1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = rising ? "ascending" : "descending";
    const keyOf = (cell) => (numeric ? Number(cell.dataset.order ?? sign * Infinity) : cell.textContent); // blanks last
    const keyed = [...body.rows].map((row) => [keyOf(row.cells[heading.cellIndex]), row]);
    keyed.sort(([a], [b]) => sign * (numeric ? a - b || 0 : byText(a, b)));
    body.replaceChildren(...keyed.map(([, row]) => row));
  };
}

/** A link to the table may ask for the rows in which some cell `is` each of its texts. */
function addSearch(holder, body) {
  const box = html("input", { type: "search", placeholder: "Search", "aria-label": "Search this table" });
  const status = html("span", { class: "muted", role: "status" }), unfold = html("button", {}, "Show all");
  const search = (matches) => {
    let found = 0;
    if (matches || holder.matches(".searched")) {
      for (const row of body.rows) {
        const shown = !matches || matches([...row.cells].map((cell) => cell.textContent));
        row.classList.toggle("unmatched", !shown);
        found += shown;
      }
    }
    holder.classList.toggle("searched", Boolean(matches));
    const total = body.rows.length, shown = matches ? found : holder.matches(".folded") ? Number(holder.dataset.folded) : total;
    status.textContent = `${shown < total ? `${counted(shown)} of ` : ""}${counted(total)} row${total === 1 ? "" : "s"}`;
    unfold.hidden = shown === total;
  };
  box.oninput = () => {
    const words = box.value.toLowerCase();
    search(words ? (cells) => cells.some((text) => text.toLowerCase().includes(words)) : null);
  };
  unfold.onclick = () => {
    holder.classList.remove("folded");
    box.value = "";
    search(null);
  };
  onLink(holder.id, (choices) => {
    box.value = choices.get("is");
    search((cells) => choices.getAll("is").every((text) => cells.includes(text)));
  });
  holder.prepend(html("div", { class: "controls search" }, box, status, unfold));
  search(null);
}

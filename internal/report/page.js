"use strict";

// Sorting the results. The order is kept, so that it holds when the page is renewed.

let order = null; // {heading, descending}

function sortResults() {
  const table = document.querySelector("#results table");
  if (!table || !order) return;
  const headings = [...table.tHead.rows[0].cells];
  const column = headings.findIndex(th => th.textContent === order.heading);
  if (column < 0) return;

  headings.forEach(th => th.removeAttribute("aria-sort"));
  headings[column].setAttribute("aria-sort", order.descending ? "descending" : "ascending");
  const body = table.tBodies[0];
  body.append(...[...body.rows].sort((a, b) => compareCells(a.cells[column], b.cells[column])));
}

// Numbers come first, then text, then what diverged, then gaps, in either direction.
function rankOf(cell) {
  if ("n" in cell.dataset) return 0;
  if (cell.classList.contains("diverged")) return 2;
  return cell.textContent === "" ? 3 : 1;
}

function compareCells(a, b) {
  if (rankOf(a) !== rankOf(b)) return rankOf(a) - rankOf(b);
  const ascending = rankOf(a) === 0 ? a.dataset.n - b.dataset.n : a.textContent.localeCompare(b.textContent, "en", {numeric: true});
  return order.descending ? -ascending : ascending;
}

// Pointing at a task's row or line brings out all of them.

const spotlight = new CSSStyleSheet();
document.adoptedStyleSheets = [spotlight];

document.addEventListener("pointerover", event => {
  const id = Number(event.target.closest("[data-task]")?.dataset.task);
  spotlight.replaceSync(id ? `
    .plot path:not([data-task="${id}"]) { opacity: .15 }
    tr[data-task="${id}"] { background: var(--well) }` : "");
});

// The end of a log, on a page that is served.

const logWindow = document.querySelector("dialog");
let logAddress = null;

async function renewLog() {
  if (!logWindow.open) return;
  const address = logAddress;
  const text = await (await fetch(address)).text() || "(nothing yet)";
  const pre = logWindow.querySelector("pre");
  if (address !== logAddress || text === pre.textContent) return;

  const following = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 20;
  pre.textContent = text;
  if (following) pre.scrollTop = pre.scrollHeight;
}

function openLog(link) {
  logAddress = link.href;
  logWindow.querySelector("h2").textContent = link.title;
  logWindow.querySelector("pre").textContent = "";
  logWindow.showModal();
  renewLog().catch(showFault);
}

document.addEventListener("click", event => {
  const heading = event.target.closest("#results th");
  if (heading) {
    order = {heading: heading.textContent, descending: heading.getAttribute("aria-sort") === "ascending"};
    sortResults();
  }
  const link = event.target.closest("a.log");
  if (link) {
    event.preventDefault();
    openLog(link);
  }
});

// Renewing a page that is served. Only sections that have changed are replaced, so that the others keep a selection.

const sections = page => [...page.querySelectorAll("section")];
const asServed = new Map(sections(document).map(section => [section.id, section.innerHTML]));

function replaceSection(fresh) {
  if (asServed.get(fresh.id) === fresh.innerHTML) return;
  asServed.set(fresh.id, fresh.innerHTML);

  const old = document.getElementById(fresh.id);
  const scrolled = old.querySelector(".scroll");
  const position = {left: scrolled?.scrollLeft, top: scrolled?.scrollTop};
  old.replaceWith(fresh);
  fresh.querySelector(".scroll")?.scrollTo(position);
}

async function renewPage() {
  const response = await fetch(location.pathname);
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  sections(new DOMParser().parseFromString(text, "text/html")).forEach(replaceSection);
  sortResults();
}

function showFault(error) {
  document.getElementById("fault").textContent = error ? `Not up to date: ${error.message}` : "";
}

async function keepRenewing() {
  for (;;) {
    await new Promise(resolve => setTimeout(resolve, 2000));
    if (document.hidden) continue;
    await renewPage().then(renewLog).then(() => showFault(null), showFault);
  }
}

if (logWindow) keepRenewing();

// While a request is not settled, fetches the page again and swaps in the parts that have changed.
// The pages work without this.

const toEnd = (log) => (log.scrollTop = log.scrollHeight);
const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));

function swap(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const folds = [part, ...part.querySelectorAll("details[id]")].map((fold) => [fold.id, fold.open]);
  const log = part.querySelector(".log");
  // Someone who has scrolled up is reading, so keep their place.
  const place = log && log.scrollHeight - log.scrollTop - log.clientHeight > 8 ? log.scrollTop : null;
  part.replaceWith(fresh);
  for (const [id, open] of folds) {
    const fold = document.getElementById(id);
    if (fold && open !== undefined) fold.open = open;
  }
  const freshLog = fresh.querySelector(".log");
  if (freshLog) freshLog.scrollTop = place ?? freshLog.scrollHeight;
  if (focused) {
    const link = [...fresh.querySelectorAll("a")].find((link) => link.href === focused.href);
    (document.getElementById(focused.id) ?? link ?? fresh.querySelector("summary"))?.focus({ preventScroll: true });
  }
}

async function refresh() {
  const parts = document.querySelectorAll("[data-live]");
  if (parts.length === 0) return;
  const response = document.hidden || !getSelection().isCollapsed ? null : await fetch(location.href).catch(() => null);
  if (response?.status === 401) return;
  if (response?.ok) {
    const page = new DOMParser().parseFromString(await response.text().catch(() => ""), "text/html");
    document.title = page.title || document.title;
    for (const part of parts) {
      const fresh = page.getElementById(part.id);
      if (fresh && fresh.outerHTML !== shown.get(part.id)) {
        shown.set(part.id, fresh.outerHTML);
        swap(part, fresh);
      }
    }
  }
  setTimeout(refresh, 1000);
}

if (!new URLSearchParams(location.search).has("offset")) document.querySelectorAll(".log").forEach(toEnd);
setTimeout(refresh, 1000);

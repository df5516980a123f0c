const refreshMilliseconds = 4000;

// What the server last sent for each region. Comparing with that, and not with
// the page, leaves a region alone while someone is using it.
const rendered = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.innerHTML]));

function isBusy() {
  return document.hidden || document.querySelector(":popover-open") || !getSelection().isCollapsed;
}

function replace(region, fresh) {
  const focused = region.contains(document.activeElement) && document.activeElement.id;
  rendered.set(region.id, fresh.innerHTML);
  region.replaceChildren(...fresh.childNodes);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  if (response.status === 401) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(page.getElementById("cause")?.textContent ?? `the gateway answered ${response.status}`);
  for (const [id, before] of rendered) {
    const fresh = page.getElementById(id);
    if (fresh && fresh.innerHTML !== before) replace(document.getElementById(id), fresh);
  }
}

async function keepFresh() {
  const stale = document.getElementById("stale");
  try {
    if (!isBusy()) {
      await refresh();
      stale.textContent = "";
    }
  } catch (error) {
    stale.textContent = `This page is out of date: ${error.message}`;
  }
  setTimeout(keepFresh, refreshMilliseconds);
}

if (rendered.size > 0) setTimeout(keepFresh, refreshMilliseconds);

document.getElementById("text")?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
});

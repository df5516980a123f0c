const refreshMilliseconds = 4000;
const maxFormBytes = 1 << 20;

// Edits a node in place until it is like a fresh one, so that the scroll and the focus stay where they are.
function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element) || node.nodeName !== fresh.nodeName || node.id !== fresh.id) return node.replaceWith(fresh);

  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
  const children = [...node.childNodes];
  const freshChildren = [...fresh.childNodes];
  freshChildren.forEach((child, index) => (index < children.length ? update(children[index], child) : node.append(child)));
  children.slice(freshChildren.length).forEach((child) => child.remove());
}

async function fetchPage() {
  let response, text;
  try {
    response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
    text = await response.text();
  } catch {
    throw new Error("The gateway does not answer.");
  }
  if (response.status === 401) location.reload();
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!response.ok) throw new Error(page.getElementById("cause")?.textContent ?? `The gateway answered ${response.status}.`);
  return page;
}

// Gives false if it left a region alone, because some of its text is selected.
function updateRegions(page) {
  const selection = getSelection();
  const focused = document.activeElement;
  let whole = true;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (!selection.isCollapsed && selection.containsNode(region, true)) whole = false;
    else if (fresh) update(region, fresh);
  }
  if (!focused.isConnected && focused.id) document.getElementById(focused.id)?.focus({ preventScroll: true });
  return whole;
}

let updatedAt = new Date();

async function refresh() {
  try {
    if (!updateRegions(await fetchPage())) return "Updates are paused while text is selected.";
    updatedAt = new Date();
    return "";
  } catch (error) {
    return `This page is out of date, as of ${updatedAt.toLocaleTimeString()}. Trying again. ${error.message}`;
  }
}

async function keepFresh() {
  const stale = document.getElementById("stale");
  const notice = document.hidden ? stale.textContent : await refresh();
  if (stale.textContent !== notice) stale.textContent = notice; // a screen reader would say it again
  setTimeout(keepFresh, refreshMilliseconds);
}

if (document.querySelector("[data-live]")) setTimeout(keepFresh, refreshMilliseconds);

// What was done is said once, and not again after a reload.
if (new URLSearchParams(location.search).has("done")) history.replaceState(null, "", location.pathname);

// Text that met an expired sign-in waits in this tab until Check is open again.
const unsent = document.getElementById("unsent");
if (unsent) sessionStorage.setItem("unsent", unsent.value);

const box = document.getElementById("text");
if (box) {
  box.value ||= sessionStorage.getItem("unsent") ?? "";
  sessionStorage.removeItem("unsent");
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) box.form.requestSubmit();
  });
  box.addEventListener("input", () => {
    // A form sends each line's end as two characters.
    const bytes = new URLSearchParams(new FormData(box.form)).toString().replaceAll("%0A", "%0D%0A").length;
    box.setCustomValidity(bytes > maxFormBytes ? "As a form, this text is over 1 MiB. postern check takes more." : "");
  });
}

// Keeps a page fresh by fetching it again. The server renders and escapes all of it.

const PERIOD_MILLIS = 2000;
const PATIENCE_MILLIS = 15000;

/** New content would take away what the reader has selected, or has reached by keyboard. */
function isInUse() {
  return getSelection()?.isCollapsed === false || document.querySelector("main :focus-visible") !== null;
}

/** @param {Document} fresh */
function adopt(fresh) {
  const parts = () => Array.from(document.querySelectorAll("main .scroll"));
  const offsets = parts().map((part) => part.scrollLeft);
  const [old, replacement] = [document, fresh].map((page) => page.querySelector("main"));
  if (old && replacement && !old.isEqualNode(replacement)) {
    old.replaceWith(replacement);
    document.title = fresh.title;
    for (const [index, part] of parts().entries()) part.scrollLeft = offsets[index] ?? 0;
  }
}

async function refresh() {
  if (!document.hidden) {
    const html = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MILLIS) })
      .then((response) => (response.ok ? response.text() : null))
      .catch(() => null);
    document.body.classList.toggle("lost", html === null);
    if (html !== null && !isInUse()) adopt(new DOMParser().parseFromString(html, "text/html"));
  }
  setTimeout(refresh, PERIOD_MILLIS);
}

setTimeout(refresh, PERIOD_MILLIS);

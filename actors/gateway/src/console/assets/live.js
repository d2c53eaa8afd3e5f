// Keeps a page fresh by fetching it again. The server renders and escapes all of it.

const PERIOD_MILLIS = 2000;
const PATIENCE_MILLIS = 15000;

/** A click counts only if the element that was pressed is still there at the release. */
let isPressed = false;
addEventListener("pointerdown", () => {
  isPressed = true;
});
for (const event of ["pointerup", "pointercancel", "blur", "contextmenu"]) {
  addEventListener(event, () => {
    isPressed = false;
  });
}

/** New content would take away what the reader has selected, or has reached by keyboard. */
function isInUse() {
  return getSelection()?.isCollapsed === false || document.querySelector("main :focus-visible") !== null;
}

/** @param {Document} fresh @param {string} id */
function adopt(fresh, id) {
  const parts = () => Array.from(document.querySelectorAll("main .scroll"));
  const offsets = parts().map((part) => part.scrollLeft);
  const [old, replacement] = [document, fresh].map((page) => page.getElementById(id));
  if (old && replacement && !old.isEqualNode(replacement)) {
    old.replaceWith(replacement);
    for (const [index, part] of parts().entries()) part.scrollLeft = offsets[index] ?? 0;
  }
}

async function refresh() {
  if (!document.hidden) {
    const html = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MILLIS) })
      .then((response) => (response.ok ? response.text() : null))
      .catch(() => null);
    const isPaused = isPressed || isInUse();
    document.body.classList.toggle("lost", html === null);
    document.body.classList.toggle("paused", isPaused);
    if (html !== null) {
      const fresh = new DOMParser().parseFromString(html, "text/html");
      document.title = fresh.title;
      // Bad news is worth a lost selection.
      if (!isPressed) adopt(fresh, "health");
      if (!isPaused) adopt(fresh, "details");
    }
  }
  setTimeout(refresh, PERIOD_MILLIS);
}

setTimeout(refresh, PERIOD_MILLIS);

// On every page: the reader's time zone, refusals, menus, the notice that the server is away, and boxes that tick all.

document.documentElement.classList.add("script");

const zone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone);
document.cookie = `zone=${zone}; path=/; max-age=31536000; samesite=lax`;

// A refused form comes back scrolled to its top, where it can look as if nothing was wrong.
document.querySelector("[role=alert]")?.scrollIntoView({ block: "center" });
document.querySelector("main:has([role=alert]) [aria-invalid=true]")?.focus();

document.addEventListener("submit", ({ submitter }) => {
  // Back must open a form that was refused and then mended, and not offer to send the refused one again.
  if (document.querySelector("main[data-posted]")) history.replaceState(null, "", location.href);
  if (!submitter?.dataset.busy) return;
  submitter.dataset.idle ??= submitter.textContent;
  submitter.textContent = submitter.dataset.busy;
});
function showIdle() {
  for (const button of document.querySelectorAll("[data-idle]")) button.textContent = button.dataset.idle;
}
addEventListener("pageshow", showIdle);
window.navigation?.addEventListener("navigateerror", showIdle); // the reader stopped the page from loading

document.addEventListener("htmx:afterRequest", (event) => {
  const status = event.detail.xhr.status;
  document.getElementById("offline").hidden = status > 0 && status < 500;
});

document.addEventListener("change", ({ target }) => {
  if (!target.dataset.ticks) return;
  for (const box of target.form.querySelectorAll(`[name=${target.dataset.ticks}]`)) box.checked = target.checked;
});

// A menu opens and closes by itself. This also closes it on Escape, and when the reader turns to something else.
const openMenu = () => document.querySelector(".bar details[open]");
for (const type of ["click", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    if (!openMenu()?.contains(target)) openMenu()?.removeAttribute("open");
  });
}
document.addEventListener("keydown", ({ key }) => {
  const menu = openMenu();
  if (key !== "Escape" || !menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});
addEventListener("pagehide", () => openMenu()?.removeAttribute("open"));

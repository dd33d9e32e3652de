// Keyboard shortcuts. An element names its key in `data-key`; inbox.js listens for the `shortcut` event.
// No single key moves money: "a" only leads to a button that names the action.

const SETTLE_MS = 600;
const FIELDS = "textarea, select, input:not([type=checkbox], [type=hidden])";

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches(FIELDS);
  if (event.key === "Enter" && event.repeat && !isTyping) return event.preventDefault(); // held down across pages
  if (isTyping && event.key === "Escape") return event.target.blur();
  if (isTyping && event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    // From the shared comment box too, it sends the choice that is open, and so never the whole amount by mistake.
    return (document.querySelector(".choices [open] form") ?? event.target.form).requestSubmit();
  }
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;

  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (target) press(target);
  const isUnhandled = document.dispatchEvent(new CustomEvent("shortcut", { detail: event.key, cancelable: true }));
  if (target || !isUnhandled) event.preventDefault();
});

function press(target) {
  if (target.matches("summary")) {
    target.parentElement.open = true;
    target.parentElement.querySelector(FIELDS).focus();
  } else if (target.matches(`${FIELDS}, #approve`)) {
    document.querySelector("details[open]")?.removeAttribute("open");
    target.focus();
  } else {
    target.click();
  }
}

// The next request's button appears where the last one's was, so the second half of a double click must miss it.
for (const button of document.querySelectorAll("[data-settle]")) {
  button.setAttribute("aria-disabled", "true");
  setTimeout(() => button.removeAttribute("aria-disabled"), SETTLE_MS);
  button.addEventListener("click", (event) => {
    if (button.hasAttribute("aria-disabled")) event.preventDefault();
  });
}

// What is typed outlives a claim, a reload and a look at the next request.
const ticket = location.pathname.split("/").slice(0, 3).join("/");
for (const field of document.querySelectorAll(".decision textarea[name=comment]:not(#comment-edit)")) {
  const key = `${ticket} ${field.form.elements.decision.value}`;
  field.value ||= sessionStorage.getItem(key) ?? "";
  if (field.value && field.closest("details") && !document.querySelector("details[open]")) {
    field.closest("details").open = true;
  }
  field.addEventListener("input", () => sessionStorage.setItem(key, field.value));
}

// The upper comment goes with an edit, and starts off the reason that any other choice asks for.
const comment = document.querySelector(".approve #comment");
for (const choice of document.querySelectorAll(".choices details")) {
  const own = choice.querySelector("[name=comment]");
  if (own.id === "comment-edit") own.form.addEventListener("submit", () => (own.value = comment.value));
  else choice.addEventListener("toggle", () => choice.open && (own.value ||= comment.value));
}

// Refuse too large a file before it is sent. The server checks again.

document.addEventListener("change", ({ target }) => {
  const most = Number(target.dataset.mostBytes);
  if (!most) return;
  const isTooLarge = target.files[0]?.size > most;
  target.setCustomValidity(isTooLarge ? `This file is larger than ${most / 1e6} MB. Split it into smaller files.` : "");
  target.reportValidity();
});

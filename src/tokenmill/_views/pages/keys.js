// The pages work without this. It only adds the keyboard, and applies a menu's choice at once.
const LINK_OF_KEY = {
  j: "next", ArrowRight: "next", k: "previous", ArrowLeft: "previous", t: "ids", u: "up",
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("form")) return;
  const hits = [...document.querySelectorAll(".hits a[href]")];
  const step = { j: 1, k: -1 }[event.key];
  const hit = step && hits[hits.indexOf(document.activeElement) + step];
  if (event.key === "/") document.querySelector("[name=q]")?.focus();
  else if (hit) hit.focus();
  else if (event.key in LINK_OF_KEY) document.getElementById(LINK_OF_KEY[event.key])?.click();
  else return;
  event.preventDefault();
});

addEventListener("change", (event) => {
  if (event.target.matches("select")) event.target.form.requestSubmit();
});

const problem = document.getElementById("problem");
const work = document.getElementById("work");
const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));

function reveal(field) {
  field?.closest("details")?.setAttribute("open", "");
  (field ?? problem).focus({ preventScroll: true });
  field?.scrollIntoView({ block: "center" });
}
const revealProblem = () => problem.textContent && reveal(document.querySelector("[aria-invalid]"));
if (document.querySelector("[aria-invalid]") || !document.querySelector("[autofocus]")) revealProblem();

// The message stays in view, so whatever takes the focus must stop below it.
new ResizeObserver(() => (document.documentElement.style.scrollPaddingTop = `${problem.offsetHeight + 48}px`)).observe(problem);

// Advice quotes the labels of fields, which may be folded away. Each becomes a link to its field.
function linkAdvice() {
  const labels = [...document.querySelectorAll("label, legend")];
  for (const advice of document.querySelectorAll("[data-advice]")) {
    for (const text of [...advice.childNodes].filter((node) => node instanceof Text)) {
      text.replaceWith(...text.data.split(/(“[^”]+”)/).map((part) => {
        const label = labels.find((one) => `“${one.textContent.trim()}”` === part);
        if (!label) return part;
        const link = Object.assign(document.createElement("a"), { href: "#", className: "advice", textContent: part });
        link.addEventListener("click", (event) => {
          event.preventDefault();
          reveal(label.control ?? label.parentNode.querySelector("input"));
        });
        return link;
      }));
    }
  }
}
linkAdvice();

const NO_ANSWER = "Not saved: the server does not answer. Start it, and try again.";
const pageOf = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

function isSmallEnough(chooser) {
  const { most, tooLarge } = document.body.dataset;
  if ([...chooser.files].reduce((sum, file) => sum + file.size, 0) <= most) return true;
  problem.textContent = tooLarge;
  chooser.value = "";
  return false;
}

// Files that are chosen, or dropped anywhere on the first page, are sent at once.
const chooser = document.getElementById("table");
if (chooser) {
  const send = () => isSmallEnough(chooser) && chooser.form.requestSubmit();
  chooser.addEventListener("change", send);
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    chooser.files = event.dataTransfer.files;
    send();
  });
}

// A file that is added beside a field goes to the folder, and becomes that field's choice.
addEventListener("change", async ({ target }) => {
  if (!target.dataset.for || !target.files.length || !isSmallEnough(target)) return;
  const field = document.getElementById(target.dataset.for), body = new FormData();
  body.set("chosen", target.files[0]);
  body.set("kind", target.dataset.kind);
  target.value = "";
  try {
    const response = await fetch(document.body.dataset.home, { method: "POST", body });
    if (!response.ok) return showProblemOf(await pageOf(response), field.name);
    const { name } = await response.json();
    if (![...field.options].some((option) => option.value === name)) field.add(new Option(name, name));
    field.value = name;
    showProblem("", null);
    field.dispatchEvent(new Event("input", { bubbles: true }));
  } catch {
    showProblem(NO_ANSWER, null);
  }
});

// The form is sent as it changes. Requests go in turn, so none overtakes or cancels another.
let queue = Promise.resolve(), waiting = 0, pause = null;

function send(name, value, asked) {
  const body = new URLSearchParams(new FormData(work));
  body.set(name, value);
  waiting += 1;
  work.ariaBusy = true;
  queue = queue.then(async () => {
    try {
      const response = await fetch(location.href, { method: "POST", body });
      const attachment = response.headers.get("Content-Disposition");
      if (attachment) return saveFile(await response.blob(), attachment, response.headers.get("Fewpoint-Notes"));
      follow(await pageOf(response));
      if (asked) revealProblem();
    } catch {
      showProblem(NO_ANSWER, null);
    } finally {
      waiting -= 1;
      work.ariaBusy = Boolean(waiting || pause);
    }
  });
}

function note(asked = false) {
  clearTimeout(pause);
  pause = null;
  send("do", "note", asked);
}

function saveFile(content, attachment, notes) {
  const [, encoded] = attachment.match(/filename\*=UTF-8''(\S+)/) ?? attachment.match(/filename="?([^";]+)/);
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: decodeURIComponent(encoded) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  const said = document.getElementById("downloaded");
  if (said) said.textContent = `Downloaded ${link.download}.\n${decodeURIComponent(notes)}`.trim();
  showProblem("", null);
}

function showProblem(text, name) {
  problem.textContent = text;
  for (const field of document.querySelectorAll("form [name]:not([type=hidden])")) {
    field.ariaInvalid = field.name === name ? true : null;
    if (field.name === name) field.setAttribute("aria-describedby", "problem");
    else field.removeAttribute("aria-describedby");
  }
}

function showProblemOf(page, name = page.querySelector("[aria-invalid]")?.name) {
  showProblem(page.getElementById("problem").textContent, name);
  if (page.querySelector("[name=token]")) {
    problem.append(" ", Object.assign(document.createElement("a"), { href: location.pathname, target: "_blank", textContent: "Type the token" }));
  }
}

// Fields that are still offered stay in place, since the user may be typing in one.
function updateFields(part, fresh) {
  const byName = (root) => new Map([...root.querySelectorAll(".field")].map((field) => [field.querySelector("[name]").name, field]));
  const old = byName(part), offered = byName(fresh);
  for (const [name, field] of old) if (!offered.has(name)) field.remove();
  for (const [name, field] of offered) if (!old.has(name)) part.firstElementChild.append(field);
}

function follow(page) {
  showProblemOf(page);
  const plots = () => document.querySelector("[data-plots]");
  const drawn = plots();
  for (const part of work.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id), served = fresh?.outerHTML;
    // A part is left alone unless it has changed, since it may have the focus.
    if (!fresh || served === shown.get(part.id)) continue;
    shown.set(part.id, served);
    if (part.dataset.live) updateFields(part, fresh);
    else part.replaceWith(fresh);
  }
  linkAdvice();
  if (plots() !== drawn) drawPlots(pick);
}

function afterSaving(leave) {
  if (pause) note();
  queue.then(leave);
}
const pick = (number) => afterSaving(() => location.assign(`?number=${number}#picked`));

if (work) {
  work.addEventListener("input", ({ target }) => {
    if (target.type === "file") return;
    document.getElementById("downloaded")?.replaceChildren();
    if (target.closest("[data-reloads]")) {
      // Another sheet, task or kind of sensor has other fields.
      work.action = `${location.pathname}#${target.id}`;
      clearTimeout(pause);
      pause = null;
      return afterSaving(() => work.submit());
    }
    clearTimeout(pause);
    work.ariaBusy = true;
    pause = setTimeout(note, 350);
  });
  // The next page must show what was just typed.
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]:not([href^='#'], [target])");
    if (!link || !(pause || waiting) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    afterSaving(() => location.assign(link.href));
  });
  work.addEventListener("submit", (event) => {
    const { name, value } = event.submitter;
    if (name !== "file" && value !== "note") return;
    event.preventDefault();
    if (name !== "file") return note(true);
    if (pause) note();
    send(name, value, true);
  });
  addEventListener("pagehide", () => {
    if (!pause && !waiting) return;
    navigator.sendBeacon(work.action, new URLSearchParams([...new FormData(work), ["do", "note"]]));
  });
}

// The second half of a double click could land on the next page, and undo a second reading.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches("button:not([name=file])")) event.preventDefault();
});

addEventListener("keydown", (event) => {
  if (event.altKey && event.code === "KeyU" && !event.repeat) {
    event.preventDefault();
    document.getElementById("undo")?.click();
  }
});

// The next point is painted first.
requestAnimationFrame(() => setTimeout(drawPlots, 0, pick));

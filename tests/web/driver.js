// What the test's user needs inside each page. A fault is reported as an error on the console.
const CONTROLS = "a[href], button, summary, input:not([type=hidden]), select, textarea";
const tidy = (text) => text.replace(/\s+/g, " ").trim();
const visible = (selector) => [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility());

function labelOf(control) {
  const own = control.ariaLabel ?? tidy((control.labels?.[0] ?? control).textContent);
  const legend = control.closest("fieldset")?.querySelector("legend");
  return legend ? `${legend.textContent}: ${own}` : own;
}

// Its place in a template, and what it does, since one macro draws many controls.
function identities(control) {
  const { place, for: field } = control.dataset, name = field ?? control.name;
  const what = control.matches("summary") ? control.textContent : control.matches("button") ? control.value : name;
  const kind = `${field ? "file for" : control.localName == "button" || !name ? control.localName : "field"} ${what}`;
  return [place ?? `made by a script: ${control.className}`, ...(what ? [kind.replace(/\d+/, "1")] : [])];
}

function keysFor(select, text) {
  const texts = [...select.options].map((option) => option.text), now = select.selectedIndex;
  const wanted = texts.findIndex((one) => one.startsWith(text));
  if (wanted < 0) throw Error(`No option ${text} among ${texts}`);
  if (wanted == now) return [];
  const alike = texts.filter((one) => one[0].toLowerCase() == text[0].toLowerCase());
  return alike.length == 1 ? [text[0]] : Array(Math.abs(wanted - now)).fill(wanted > now ? "ArrowDown" : "ArrowUp");
}

const soon = (start) => new Promise((done, fail) => (start(done), setTimeout(fail, 30_000, Error("The page hangs"))));
let aim = null;

window.driver = {
  // Put the focus one Tab before a control, unless it is there already.
  approach(label, text, within) {
    const stops = visible(`${CONTROLS}, [tabindex='0']`);
    const at = stops.findIndex((one) => one.matches(CONTROLS) && one.closest(within) && labelOf(one) == label), control = stops[at];
    if (!control) throw Error(`No control ${label} at ${location}, among: ${visible(CONTROLS).map(labelOf)}`);
    const before = stops[at - 1], keys = [];
    if (document.activeElement == control) control.select?.();
    else if (!before) (stops[1].focus(), keys.push("Shift+Tab"));
    else {
      if (document.activeElement != before) before.focus({ preventScroll: true });
      const [from, to] = [before, control].map((one) => one.getBoundingClientRect());
      const follows = to.bottom > from.top || to.left >= from.right || before.closest("#problem, .scroll");
      if (!follows) throw Error(`Tab goes backward, from ${labelOf(before)} to ${label}`);
      keys.push("Tab");
    }
    aim = keys.length ? control : null;
    if (control.localName == "select") keys.push(...keysFor(control, text));
    if (control.localName == "textarea" && control.value) keys.push("Control+a");
    return { keys, type: control.type, identities: identities(control), reloads: !!control.closest("[data-reloads]") };
  },

  // Once the form is saved: what the page offers.
  async survey() {
    while (document.querySelector("[aria-busy=true]")) {
      await soon((done) => new MutationObserver(done).observe(document.getElementById("work"), { attributes: true }));
    }
    if (location.hash || document.querySelector("[autofocus]")) await soon((done) => requestAnimationFrame(done)); // which moves the focus
    if (document.documentElement.scrollWidth > innerWidth) throw Error("The page is wider than the screen");
    const ids = [...document.querySelectorAll("[id]")].map((one) => one.id), twice = ids.filter((id, at) => ids.indexOf(id) != at);
    if (twice.length) throw Error(`Two elements have the id ${twice}`);
    return [...document.querySelectorAll(CONTROLS)].filter((one) => !one.hidden).flatMap(identities);
  },

  chosenBeside: () => document.getElementById(document.activeElement.dataset.for).value,
  focused: () => labelOf(document.activeElement),
};

addEventListener("keyup", ({ key }) => {
  if (key != "Tab" || !aim) return;
  const box = aim.getClientRects()[0], top = document.elementFromPoint(box.x + box.width / 2, Math.min(box.y + 8, innerHeight - 1));
  if (document.activeElement != aim) console.error(`Tab does not reach ${labelOf(aim)}`);
  else if (!aim.contains(top)) console.error(`${labelOf(aim)} has the focus, but is out of sight`);
  aim = null;
});

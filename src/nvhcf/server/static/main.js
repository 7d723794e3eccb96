// Starts the page, and draws it again whenever the state has changed.

import { render } from "./dom.js";
import { checkHealth } from "./server.js";
import { change, forgetUnasked, onChange, readAddress } from "./state.js";
import { page } from "./views/page.js";

const HEALTH_INTERVAL_MS = 5000;
const CLICKABLE = "button, a, summary, [role=option]";

let isDue = false;
let isPressed = false;
let beganOnControl = false; // the latest click, or double click

/** The page holds still while a button is down, or the click would end on something else. */
function draw() {
  if (!isDue || isPressed) return;
  isDue = false;
  render(document.getElementById("page"), ...page());
  forgetUnasked();
}

function release() {
  setTimeout(() => {
    isPressed = false;
    draw();
  });
}

function press(event) {
  if (event.detail <= 1) beganOnControl = event.button === 0 && event.target.closest(CLICKABLE) !== null;
  isPressed = beganOnControl;
}

/** The second half of a double click, or a key held down, would act on whatever the first has put in its place. */
function ignoreRepeat(event) {
  const isRepeat =
    event.type === "keydown" ? event.repeat && event.key === "Enter" : event.detail > 1 && beganOnControl;
  if (!isRepeat) return;
  event.preventDefault();
  event.stopPropagation();
}

async function watchHealth() {
  if (!document.hidden) await checkHealth();
  setTimeout(watchHealth, HEALTH_INTERVAL_MS);
}

onChange(() => {
  isDue = true;
  queueMicrotask(draw);
});

addEventListener("mousedown", press, true);
for (const type of ["mouseup", "dragend", "contextmenu"]) addEventListener(type, release, true);
for (const type of ["mousedown", "click", "keydown"]) addEventListener(type, ignoreRepeat, true);
addEventListener("popstate", readAddress);
document.addEventListener("visibilitychange", () => document.hidden || checkHealth());

const wide = matchMedia("(min-width: 1180px)");
wide.onchange = () => change({ wide: wide.matches });
wide.onchange();
readAddress();
watchHealth();

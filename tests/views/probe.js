// Uses a report as a person does: by pointer, and by what is painted. Places run from 0 to 1 across a plot.
/* oxlint-disable no-unused-vars */

const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(`asked for ${event.blockedURI}`));

async function answer(question) {
  const value = await question().catch((error) => errors.push(String(error)));
  const script = Object.assign(document.createElement("script"), { id: "answer", type: "application/json" });
  script.textContent = JSON.stringify({ value, errors }).replaceAll("<", "\\u003c");
  document.body.replaceChildren(script);
}

function chart(title) {
  const caption = [...document.querySelectorAll("figcaption")].find((it) => it.textContent === title);
  return caption.parentElement.querySelector("canvas");
}

function point(type, canvas, across, down = 0.5, pointerType = "mouse") {
  const box = canvas.getBoundingClientRect();
  const clientX = box.left + MARGIN.left + across * (box.width - MARGIN.left - MARGIN.right);
  const clientY = box.top + MARGIN.top + down * (box.height - MARGIN.top - MARGIN.bottom);
  canvas.dispatchEvent(new PointerEvent(type, { clientX, clientY, pointerType, bubbles: true }));
}

function hover(title, across, down) {
  point("pointermove", chart(title), across, down);
  return document.getElementById("tooltip").textContent;
}

function press(title, ...keys) {
  for (const key of keys) chart(title).dispatchEvent(new KeyboardEvent("keydown", { key }));
  return document.getElementById("tooltip").textContent;
}

function tile(label) {
  return [...document.querySelectorAll(".tile")].find((it) => it.firstChild.textContent === label).children[1].textContent;
}

/** Presses at one place and lets go at another. Gives the span that is then shown. */
async function sweep(title, from, to, down) {
  const moved = new Promise((resolve) => addEventListener("hashchange", resolve));
  point("pointerdown", chart(title), from, down);
  point("pointerup", chart(title), to, down);
  await moved;
  return document.getElementById("span").textContent;
}

/** The share of the pixels in a part of a plot that pass `test`. */
function share(title, [left, right], [top, bottom], test) {
  const canvas = chart(title);
  const [width, height] = [canvas.width - MARGIN.left - MARGIN.right, canvas.height - MARGIN.top - MARGIN.bottom];
  const part = [MARGIN.left + left * width, MARGIN.top + top * height, (right - left) * width, (bottom - top) * height];
  const { data: pixels } = canvas.getContext("2d").getImageData(...part);
  let passed = 0;
  for (let at = 0; at < pixels.length; at += 4) passed += test(...pixels.slice(at, at + 4));
  return passed / (pixels.length / 4);
}

const painted = (red, green, blue, alpha) => alpha > 0;
const inked = (red, green, blue, alpha) => alpha > 90 && Math.abs(red - blue) > 60;
const hatched = (red, green, blue, alpha) => alpha > 50 && Math.hypot(red - 201, green - 138, blue - 30) < 25;
const bright = (red, green, blue, alpha) => alpha > 200 && green > 170 && blue < 130;

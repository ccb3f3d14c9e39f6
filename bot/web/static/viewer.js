// Every page works without this script. It keeps figures current, carries a search on, and enlarges pictures.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;
const ENOUGH_HITS = 50;

async function load(url) {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    document.getElementById("offline").hidden = true;
    return page;
  } catch {
    document.getElementById("offline").hidden = false;
    return null;
  }
}

// Only a part that has changed is replaced, so that a selection or an open list stays as it is.
async function keepCurrent() {
  const liveParts = () => [...document.querySelectorAll("[data-live]")];
  const served = new Map(liveParts().map((part) => [part.id, part.outerHTML]));
  while (liveParts().length) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    const page = document.hidden ? null : await load(location.href);
    for (const part of page ? liveParts() : []) {
      const fresh = page.getElementById(part.id);
      if (!fresh || fresh.outerHTML === served.get(part.id)) continue;
      served.set(part.id, fresh.outerHTML);
      for (const { id } of part.querySelectorAll("details[id][open]")) {
        page.getElementById(id)?.setAttribute("open", "");
      }
      part.replaceWith(fresh);
    }
  }
}

async function searchOn() {
  const hits = document.getElementById("hits");
  let link;
  while ((link = document.querySelector("[data-unfinished]")) && hits.children.length <= ENOUGH_HITS) {
    const page = await load(link.href);
    if (!page) return;
    hits.querySelector(".empty").replaceWith(...page.getElementById("hits").children);
    document.getElementById("more").replaceWith(page.getElementById("more"));
  }
}

// A picture fills the screen. A tap on it zooms in, and any other closes it.
function enlarge(event) {
  const picture = event.target.closest("a.picture")?.querySelector("img");
  if (!picture || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const make = (tag, fields) => Object.assign(document.createElement(tag), fields);
  const image = make("img", { src: picture.src, alt: picture.alt });
  const box = make("dialog", { className: "enlarged" });
  box.append(image, make("button", { className: "button", textContent: "Close" }));
  box.addEventListener("click", ({ target, offsetX, offsetY }) => {
    if (target !== image) return box.close();
    const [across, down] = [offsetX / image.width, offsetY / image.height];
    box.classList.toggle("zoomed");
    box.scrollTo(across * image.width - box.clientWidth / 2, down * image.height - box.clientHeight / 2);
  });
  box.addEventListener("close", () => box.remove());
  document.body.append(box);
  box.showModal();
}

function goToFirstHit() {
  const hit = document.querySelector("[data-searched] mark");
  if (hit && !location.hash) hit.scrollIntoView({ block: "center" });
}

document.addEventListener("click", enlarge);
goToFirstHit();
keepCurrent();
searchOn();

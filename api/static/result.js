// One image's card: its picture, its categories with their facts, and its tags with their heat maps.

import { entityAddress, errorLine, hint, html, percent, show, words } from "./dom.js";

const SHOWN = 5;

export class Result {
  constructor(file) {
    this.file = file;
    this.image = html("img", { alt: file.name, onload: () => URL.revokeObjectURL(this.image.src) });
    this.heat = html("canvas", { hidden: "" });
    this.ranks = html("div", { class: "stack tight" }, hint("Waiting…"));
    this.tags = html("div", { class: "stack tight" });
    this.node = html("article", { class: "card result" },
      html("div", { class: "stack tight" }, html("div", { class: "picture" }, this.image, this.heat), html("h2", {}, file.name)),
      html("div", { class: "stack answers" }, this.ranks, this.tags));
  }

  showRanks(result) {
    const rows = result.predictions.slice(0, SHOWN).map((prediction, place) => {
      const facts = result.explanations && Object.hasOwn(result.explanations, prediction.label) && result.explanations[prediction.label];
      const bar = html("summary", {}, html("span", {}, prediction.label), html("span", {}, percent(prediction.score)));
      bar.style.setProperty("--share", percent(prediction.score));
      const chips = facts?.length ? facts.map((item) => this.factChip(item, prediction.label))
        : hint(facts ? "The image settles none of its facts." : "No facts to show.");
      return html("details", { class: "rank", open: place === 0 && facts?.length > 0 }, bar, html("div", { class: "chips" }, chips));
    });
    show(this.ranks, html("h3", {}, "Categories"),
      result.none_of_these && html("p", { class: "error" }, "Probably none of these."), rows, result.notes.map(hint));
  }

  // Pointing at a part that is seen, or tabbing to it, lights it in the picture.
  factChip({ fact: [head, relation, tail], supported, where, heat }, label) {
    const text = head === label ? `${words(relation)} ${tail}` : `${head} ${words(relation)} it`;
    const verdict = supported ? `seen${where ? ` (${where})` : ""}` : "not seen";
    const [light, restore] = [() => this.drawHeat(heat ?? this.tagHeat), () => this.drawHeat(this.tagHeat)];
    return html("a", {
      class: supported ? "chip yes" : "chip",
      href: entityAddress(head === label ? tail : head),
      title: verdict,
      "aria-label": `${text}: ${verdict}`,
      onpointerenter: light, onfocus: light, onpointerleave: restore, onblur: restore,
    }, `${supported ? "✓" : "✗"} ${text}`);
  }

  showTags(result, showAll) {
    const tags = result.tags.filter((tag) => tag.present || showAll);
    const buttons = tags.map((tag) => html("button", {
      type: "button",
      class: tag.present ? "chip yes" : "chip",
      "aria-pressed": "false",
      onclick: ({ currentTarget }) => {
        const isOn = currentTarget.getAttribute("aria-pressed") === "false";
        for (const button of buttons) button.setAttribute("aria-pressed", isOn && button === currentTarget);
        this.drawHeat((this.tagHeat = isOn && tag.heat));
      },
    }, `${tag.label} ${percent(tag.score)}${tag.zero_shot ? " (zero-shot)" : ""}`));
    this.drawHeat((this.tagHeat = null));
    show(this.tags, html("h3", {}, "Tags"), html("div", { class: "chips" }, buttons),
      hint(tags.length ? "Choose a tag to see where it is." : "No tag reaches its threshold."));
  }

  showError(part, error) {
    show(part, errorLine(error));
  }

  // A pixel a cell. The browser smooths it as it scales the canvas up.
  drawHeat(grid) {
    this.heat.hidden = !grid;
    if (!grid) return;
    Object.assign(this.heat, { width: grid[0].length, height: grid.length });
    const pixels = grid.flat().flatMap((level) => {
      const [shade, glow] = [0.78 * (1 - level), 0.35 * level ** 2];
      const yellow = glow / (shade + glow);
      return [255 * yellow, 190 * yellow, 0, 255 * (shade + glow)];
    });
    this.heat.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), grid[0].length), 0, 0);
  }
}

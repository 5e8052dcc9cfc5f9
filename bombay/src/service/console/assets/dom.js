// Helpers that build elements. A string always becomes a text node, so stored text can never inject markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */
/** @typedef {Record<string, string | null | undefined>} Params */

/** Matches where tables become cards, as in the style sheets. */
const NARROW = matchMedia("(max-width: 700px)");

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(key, value === true ? "" : String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {Attributes} attributes @param {Child[]} children */
function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @template {keyof SVGElementTagNameMap} K @param {K} tag @param {Attributes} attributes @param {Child[]} children */
function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Params} params */
function queryOf(params) {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(params)) if (value != null) query.set(key, value);
  return query.size ? `?${query}` : "";
}

/** @param {string} view @param {Params} params */
function href(view, params = {}) {
  return `#/${view}${queryOf(params)}`;
}

/**
 * Shows text from the store. It is isolated, so that right-to-left marks in it cannot reorder the text around it.
 * @param {string} text
 */
function stored(text) {
  return h("bdi", { class: "stored" }, text);
}

/** @param {Child} content */
function quiet(content) {
  return h("span", { class: "quiet" }, content);
}

/** @param {string} tone @param {string} text */
function badge(tone, text) {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {string} label @param {() => void} act @param {Attributes} attributes */
function button(label, act, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", act);
  return element;
}

/** @param {Child} title @param {Child} summary */
function heading(title, summary) {
  return h("hgroup", {}, h("h1", { tabindex: -1 }, title), h("p", {}, summary));
}

/** @param {string} title @param {Child[]} content */
function section(title, ...content) {
  return h("section", { class: "stack" }, h("h2", {}, title), ...content);
}

/** A list of the terms that have a value. @param {Record<string, Child>} facts */
function definitions(facts) {
  const given = Object.entries(facts).filter(([, fact]) => fact);
  return h("dl", {}, ...given.map(([term, fact]) => h("div", {}, h("dt", {}, term), h("dd", {}, fact))));
}

/** @param {string | null} value @param {Attributes} attributes */
function textInput(value, attributes = {}) {
  return h("input", { value, spellcheck: "false", autocomplete: "off", autocapitalize: "off", ...attributes });
}

/** @param {string} title @param {string} advice */
function empty(title, advice) {
  return h("div", { class: "card empty" }, h("strong", {}, title), h("p", {}, advice));
}

/** @param {string} label @param {HTMLElement} control */
function field(label, control) {
  return h("label", {}, h("span", {}, label), control);
}

/** @param {string} action @param {() => void} submit @param {Child[]} fields */
function form(action, submit, ...fields) {
  const element = h("form", {}, ...fields, h("button", { class: "primary" }, action));
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return element;
}

/**
 * On a narrow screen each row is a card, which begins with the columns of the style `lead`. The roles keep it a table
 * for a screen reader then. A column that is empty in every row is left out.
 * @template T
 * @param {string} label
 * @param {T[]} rows
 * @param {[title: string, cell: (row: T) => Child, style?: string][]} columns
 */
function table(label, rows, columns) {
  const filled = columns
    .map(([title, cell, style]) => ({ title, style, cells: rows.map(cell) }))
    .filter(({ cells }) => cells.some(Boolean));
  const titles = filled.map(({ title, style }) => h("th", { scope: "col", class: style }, title));
  const lines = rows.map((_, row) => {
    const cells = filled.map(({ title, style, cells }) => h("td", { role: "cell", class: style, "data-title": title }, cells[row]));
    return h("tr", { role: "row" }, ...cells);
  });
  const head = h("thead", {}, h("tr", {}, ...titles));
  const whole = h("table", { role: "table", "aria-label": label }, head, h("tbody", {}, ...lines));
  return h("div", { class: "card scrolls" }, whole);
}

/** @param {[label: string, target: string | false | null][]} pages */
function pager(...pages) {
  const links = pages.map(([label, target]) =>
    h("a", { class: "button", href: target, role: "link", "aria-disabled": !target && "true" }, label),
  );
  return pages.some(([, target]) => target) && h("nav", { class: "pager", "aria-label": "Pages" }, ...links);
}

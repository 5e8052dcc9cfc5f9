// Helpers that build elements. A string always becomes a text node, so stored text can never inject markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */
/** @typedef {Record<string, string | null | undefined>} Params */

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
 * @template T
 * @param {string} label
 * @param {T[]} rows
 * @param {[title: string, cell: (row: T) => Child, style?: string][]} columns
 */
function table(label, rows, columns) {
  const titles = columns.map(([title, , style]) => h("th", { scope: "col", class: style }, title));
  const lines = rows.map((row) =>
    h("tr", {}, ...columns.map(([, cell, style]) => h("td", { class: style }, cell(row)))),
  );
  const whole = h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, ...titles)), h("tbody", {}, ...lines));
  return h("div", { class: "card scrolls" }, whole);
}

/** @param {[label: string, target: string | false | null][]} pages */
function pager(...pages) {
  const links = pages.map(([label, target]) =>
    h("a", { class: "button", href: target, role: "link", "aria-disabled": !target && "true" }, label),
  );
  return pages.some(([, target]) => target) && h("nav", { class: "pager", "aria-label": "Pages" }, ...links);
}

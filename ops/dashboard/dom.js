// Builds elements. Every string becomes a text node, so nothing a user sent is ever markup.

const SVG = 'http://www.w3.org/2000/svg';

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);
export const byId = (id) => document.getElementById(id);

// show replaces an element's content, unless that is the same, so that a selection or a click survives.
export function show(id, ...children) {
  const target = byId(id);
  const next = fill(target.cloneNode(false), {}, children);
  if (!next.isEqualNode(target)) target.replaceChildren(...next.childNodes);
}

// table takes columns as [heading, cell]. A heading that starts with # is of numbers.
export function table(rows, columns, empty) {
  if (!rows.length) return el('p', { class: 'quiet' }, empty);
  const align = (heading) => ({ class: heading.startsWith('#') ? 'number' : '' });
  return el('table', {},
    el('tr', {}, columns.map(([heading]) => el('th', align(heading), heading.replace('#', '')))),
    rows.map((row, i) => el('tr', {}, columns.map(([heading, cell]) => el('td', align(heading), cell(row, i))))));
}

const whole = new Intl.NumberFormat('en');
const brief = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n);
export const rate = (n) => `${brief.format(n)}/s`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const clock = (time) => new Date(time).toLocaleTimeString('en', { hourCycle: 'h23' });
export const pill = (text, tone) => el('span', { class: `pill ${tone}` }, text);

export function duration(seconds) {
  const [scale, unit] = [[3600, 'h'], [60, 'min'], [1, 's'], [1e-3, 'ms'], [1e-6, 'µs']].find(([least]) => seconds >= least) ?? [1e-9, 'ns'];
  return `${Number((seconds / scale).toPrecision(2))} ${unit}`;
}

export const latency = (l) => (l?.p50 ? [l.p50, l.p99, l.p999].map(duration).join(' / ') : '–');

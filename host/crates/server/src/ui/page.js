// Searches, sorts and refreshes the page. It moves elements that the server wrote, and writes no markup.
const REFRESH_MILLISECONDS = 5000;
// After this long with no answer the page says so, and goes on waiting.
const LATE_MILLISECONDS = 5000;
const GIVE_UP_MILLISECONDS = 70000;
// A shorter word is more likely part of a name than the start of a digest.
const DIGEST_PREFIX = 7;
// Each sorted table's column and direction.
const orders = new Map();

function keyOf(element) {
  const section = element.closest('section');
  const position = [...section.querySelectorAll(element.localName)].indexOf(element);
  return `${section.id} ${element.closest('details')?.dataset.name ?? position}`;
}

const plain = text => text.toLowerCase().replace(/\s+/g, ' ').trim();
const textOf = (item, selector) =>
  plain([...item.querySelectorAll(selector)].map(part => part.textContent).join(' '));

// The ways to read a query, from the most exact. The first that finds anything counts.
function readings(query) {
  const hasWords = words => item => {
    const text = textOf(item, '.key, .result');
    const digest = textOf(item, '.digest');
    const counts = item.querySelector('.result small')?.textContent ?? '';
    return words.every(word => text.replace(counts, '').includes(word)
      || (word.length >= DIGEST_PREFIX && digest.startsWith(word)));
  };
  // kubectl prints the whole cause among other words. Here some of it may be redacted or cut off.
  const isQuoted = item => {
    const cause = item.querySelector('.cause')?.textContent ?? '';
    const pieces = cause.split(/REDACTED|…/).map(plain);
    return pieces.join('') !== '' && pieces.every(piece => query.includes(piece));
  };
  const isNamed = item => {
    const policy = plain(item.querySelector('.policy')?.firstChild.textContent ?? '');
    return policy !== '' && [` ${policy}:`, ` ${policy} failed:`].some(it => ` ${query}`.includes(it));
  };
  // Many workloads get the same message, and kubectl often names the object as well.
  const names = new Set(query.split(/[^a-z0-9.-]+/));
  const isAbout = item => names.has(plain(item.querySelector('.workload').firstChild.textContent).split(/[ /]/).pop());
  return [
    item => isQuoted(item) && isAbout(item),
    isQuoted,
    hasWords(query.split(' ')),
    hasWords(query.split(/[ /]/)),
    isNamed,
  ];
}

function search(section) {
  const input = section.querySelector('input');
  if (!input) return;
  const folding = section.querySelectorAll('.item');
  const items = [...(folding.length ? folding : section.querySelectorAll('tbody tr'))];
  const query = plain(input.value);
  let found = query === '' ? items : [];
  for (const reading of readings(query)) {
    if (found.length === 0) found = items.filter(reading);
  }
  const shown = new Set(found);
  for (const item of items) item.hidden = !shown.has(item);
  const total = items.length > 0 ? `${items.length} in all` : '';
  section.querySelector('output').value = query === '' ? total : `${found.length} of ${items.length}`;
}

function sort(table) {
  const order = orders.get(keyOf(table));
  if (!order) return;
  const value = row => row.cells[order.column].dataset.order ?? row.cells[order.column].textContent;
  const rows = [...table.tBodies[0].rows];
  rows.sort((a, b) => order.sign * value(a).localeCompare(value(b), 'en', {numeric: true}));
  table.tBodies[0].append(...rows);
  for (const heading of table.tHead.rows[0].cells) {
    const direction = order.sign > 0 ? 'ascending' : 'descending';
    heading.ariaSort = heading.cellIndex === order.column ? direction : null;
  }
}

// Replaces a section's content, and keeps what the reader has opened, scrolled, sorted or typed.
function replace(section, replacement) {
  const live = section.querySelector('.live');
  if (replacement.innerHTML === live.written) return;
  const all = selector => [...live.querySelectorAll(selector)];
  const opened = new Map(all('details').map(it => [keyOf(it), it.open]));
  const scrolled = new Map(all('.bounded table').map(it => [keyOf(it), it.parentElement.scrollTop]));
  live.written = replacement.innerHTML;
  live.replaceChildren(...replacement.childNodes);
  for (const it of all('details')) it.open = opened.get(keyOf(it)) ?? it.open;
  all('table').forEach(sort);
  search(section);
  for (const it of all('.bounded table')) it.parentElement.scrollTop = scrolled.get(keyOf(it)) ?? 0;
}

// Someone who is copying a message must not lose the selection.
function isPaused() {
  const selection = getSelection();
  const isIn = live => selection.containsNode(live, true);
  return !selection.isCollapsed && [...document.querySelectorAll('.live')].some(isIn);
}

function sayLost(why) {
  document.querySelector('#lost span').textContent = why;
  document.getElementById('lost').hidden = why === '';
}

async function refresh() {
  const late = setTimeout(sayLost, LATE_MILLISECONDS, 'The server is slow to answer.');
  try {
    const answer = await fetch(location.pathname, {signal: AbortSignal.timeout(GIVE_UP_MILLISECONDS)});
    const text = await answer.text();
    sayLost(answer.ok ? '' : `The server says: ${text}`);
    if (!answer.ok || isPaused()) return;
    const fresh = new DOMParser().parseFromString(text, 'text/html');
    for (const section of document.querySelectorAll('section')) {
      replace(section, fresh.querySelector(`#${section.id} .live`));
    }
  } catch {
    sayLost('The server does not answer.');
  } finally {
    clearTimeout(late);
  }
}

async function keepRefreshing() {
  for (;;) {
    // A hidden tab asks for nothing, and catches up as soon as it is shown.
    await new Promise(wake => {
      if (!document.hidden) setTimeout(wake, REFRESH_MILLISECONDS);
      document.onvisibilitychange = wake;
    });
    if (!document.hidden) await refresh();
  }
}

document.addEventListener('selectionchange', () => document.getElementById('paused').hidden = !isPaused());
document.querySelector('#paused button').addEventListener('click', () => getSelection().removeAllRanges());
addEventListener('input', event => search(event.target.closest('section')));
addEventListener('click', event => {
  const heading = event.target.closest('th');
  if (!heading) return;
  const table = heading.closest('table');
  const earlier = orders.get(keyOf(table));
  const firstSign = heading.classList.contains('number') ? -1 : 1;
  const sign = earlier?.column === heading.cellIndex ? -earlier.sign : firstSign;
  orders.set(keyOf(table), {column: heading.cellIndex, sign});
  sort(table);
});
// The browser may have restored what was typed.
addEventListener('pageshow', () => document.querySelectorAll('section').forEach(search));
keepRefreshing();

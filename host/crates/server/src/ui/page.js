// Filters, sorts and refreshes the page. It moves elements that the server wrote, and writes no markup.
const REFRESH_MILLISECONDS = 5000;
// Each sorted table's column and direction, by its section and its position there.
const orders = new Map();

function keyOf(table) {
  const section = table.closest('section');
  return `${section.id} ${[...section.querySelectorAll('table')].indexOf(table)}`;
}

function arrange(section) {
  const words = (section.querySelector('input')?.value ?? '').toLowerCase().split(/\s+/);
  for (const table of section.querySelectorAll('table')) {
    const rows = [...table.tBodies[0].rows];
    for (const row of rows) {
      const text = row.textContent.toLowerCase();
      row.hidden = !words.every(word => text.includes(word));
    }
    const order = orders.get(keyOf(table));
    if (!order) continue;
    const value = row => row.cells[order.column].dataset.order ?? row.cells[order.column].textContent;
    rows.sort((a, b) => order.sign * value(a).localeCompare(value(b), 'en', {numeric: true}));
    table.tBodies[0].append(...rows);
    for (const heading of table.tHead.rows[0].cells) {
      const direction = order.sign > 0 ? 'ascending' : 'descending';
      heading.ariaSort = heading.cellIndex === order.column ? direction : null;
    }
  }
}

async function refresh() {
  try {
    const answer = await fetch(location.pathname, {signal: AbortSignal.timeout(REFRESH_MILLISECONDS)});
    const fresh = new DOMParser().parseFromString(await answer.text(), 'text/html');
    for (const section of document.querySelectorAll('section')) {
      const live = section.querySelector('.live');
      const replacement = fresh.querySelector(`#${section.id} .live`);
      // Someone who is copying a message must not lose the selection.
      const isSelected = !getSelection().isCollapsed && live.contains(getSelection().anchorNode);
      if (isSelected || replacement.innerHTML === live.written) continue;
      const scrolled = live.scrollTop;
      live.written = replacement.innerHTML;
      live.replaceChildren(...replacement.childNodes);
      arrange(section);
      live.scrollTop = scrolled;
    }
    document.getElementById('lost').hidden = true;
  } catch {
    document.getElementById('lost').hidden = false;
  }
}

addEventListener('input', event => arrange(event.target.closest('section')));
addEventListener('click', event => {
  const heading = event.target.closest('th');
  if (!heading) return;
  const key = keyOf(heading.closest('table'));
  const earlier = orders.get(key);
  const firstSign = heading.classList.contains('number') ? -1 : 1;
  const sign = earlier?.column === heading.cellIndex ? -earlier.sign : firstSign;
  orders.set(key, {column: heading.cellIndex, sign});
  arrange(heading.closest('section'));
});
setInterval(refresh, REFRESH_MILLISECONDS);

// Polls the admin API, and passes on what the operator does.

import { byId, count, duration, show } from './dom.js';
import { graph } from './graph.js';
import * as views from './views.js';

const POLL_MS = 1000, DEAD_SHOWN = 10;

let status;
// The dead letters are read from the store, so only when their number has changed, and less often when there are many.
let listed = { dead: -1, until: 0 };

async function call(path, body) {
  const token = sessionStorage.getItem('token');
  const response = await fetch(`api/${path}`, {
    method: body ? 'POST' : 'GET', body: body && JSON.stringify(body), headers: token ? { Authorization: `Bearer ${token}` } : {},
  });
  byId('login').hidden = response.status !== 401;
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function banner(id, text) {
  byId(id).hidden = !text;
  show(id, text);
}

// reporting shows an action's error, which stays until the next action succeeds.
const reporting = (action) => async (...args) => {
  try {
    await action(...args);
    banner('trouble', '');
  } catch (error) {
    banner('trouble', error instanceof TypeError ? 'The worker does not answer.' : error.message);
  }
};

const actions = {
  find: reporting(async (id) => {
    byId('query').value = id;
    if (id) show('found', views.whereabouts(status, id, await call(`where?${new URLSearchParams({ id })}`), actions));
    byId('found').hidden = !id;
    byId('found').scrollIntoView({ block: 'nearest' });
  }),
  resolve: reporting(async (verb, selection) => {
    if (verb === 'discard' && !confirm('Discard this dead letter for good?')) return;
    await call(`dead/${verb}`, selection);
    listed = { dead: -1, until: 0 };
    byId('found').hidden = true;
    await refresh();
  }),
  pause: reporting(async () => {
    await call(status.state === 'paused' ? 'resume' : 'pause', {});
    await refresh();
  }),
};

async function refresh() {
  status = await call('status');
  document.title = `${status.topology} · holdfast`;
  show('topology', status.topology);
  show('state', status.state);
  byId('state').className = `pill ${status.state === 'running' ? 'good' : 'warn'}`;
  show('worker', `${status.worker}, up ${duration(Math.max(1, (Date.now() - new Date(status.started)) / 1000))}`);
  show('pause', status.state === 'paused' ? 'Resume' : 'Pause');
  byId('pause').hidden = false;
  banner('faults', status.faults && `Faults are being injected on purpose: ${status.faults}`);
  byId('states').parentElement.hidden = !status.components.some((c) => c.state);
  byId('workers').parentElement.hidden = !status.workers;
  show('graph', graph(status.components));
  for (const id of ['tiles', 'spouts', 'bolts', 'states', 'workers', 'ackers', 'store', 'counters', 'failures']) show(id, views[id](status, actions));

  const dead = status.components.reduce((n, c) => n + c.dead, 0);
  if (dead !== listed.dead && Date.now() >= listed.until) {
    listed = { dead, until: Date.now() + dead };
    const letters = await call(`dead?limit=${DEAD_SHOWN}`);
    show('dead', views.deadLetters(status, letters, actions));
    show('dead-count', letters.total > DEAD_SHOWN && `the latest ${DEAD_SHOWN} of ${count(letters.total)}`);
    byId('redrive-all').hidden = !letters.total;
  }
}

const submitted = (id, action) => byId(id).addEventListener('submit', (event) => {
  event.preventDefault();
  action();
});
submitted('search', () => actions.find(byId('query').value.trim()));
submitted('login', () => sessionStorage.setItem('token', byId('token').value));
byId('pause').addEventListener('click', actions.pause);
byId('redrive-all').addEventListener('click', () => actions.resolve('redrive', { all: true }));

for (let failing = false; ; await new Promise((wake) => setTimeout(wake, POLL_MS))) {
  try {
    await refresh();
    if (failing) banner('trouble', '');
    failing = false;
  } catch (error) {
    failing = true;
    await reporting(() => { throw error; })();
  }
}

import { createClient, formatMoney, revealHidden } from './bursar-client.js';
import { BURSAR_TENANT, BURSAR_URL, SUPABASE_PUBLISHABLE_KEY, SUPABASE_URL } from './config.js';

const [form, notice, list] = ['form', '[role=alert]', '#actions'].map((selector) => document.querySelector(selector));

/** `append` takes a string as text, so nothing that a model wrote becomes markup. */
function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

/** A character that draws nothing or reorders text is shown by its name, such as U+202E. */
const shown = (tag, text) =>
  element(tag, ...revealHidden(text).map((part) => (part.isHidden ? element('mark', part.text) : part.text)));

function fields(title, values = {}) {
  const rows = Object.entries(values).flatMap(([name, value]) => [
    shown('dt', name),
    shown('dd', typeof value === 'string' ? value : JSON.stringify(value, null, 2)),
  ]);
  return rows.length > 0 ? [element('h3', title), element('dl', ...rows)] : [];
}

function showError(error, where) {
  where.textContent = error.message;
  if (error.status === 401) form.hidden = false;
}

function card(bursar, action) {
  const status = Object.assign(element('p'), { role: 'status' });
  const buttons = Object.entries({ approve: 'Approve', reject: 'Reject' }).map(([decision, label]) =>
    Object.assign(element('button', label), { onclick: () => decide(decision) }),
  );
  async function decide(decision) {
    for (const button of buttons) button.disabled = true;
    try {
      // The hash is that of the action on the screen, so the decision covers nothing else.
      const { state } = await bursar.decide({ action_id: action.id, hash: action.hash, decision });
      status.textContent = state === 'pending' ? 'Recorded. It needs another approver.' : `It is ${state}.`;
    } catch (error) {
      showError(error, status);
      for (const button of buttons) button.disabled = false;
    }
  }
  const title = [action.tool, action.money && formatMoney(action.money), action.stage === 'mock' && '(mock)'];
  return element(
    'article',
    shown('h2', title.filter(Boolean).join(' ')),
    ...(action.previous_action_id ? [element('p', element('strong', 'One like this has already succeeded.'))] : []),
    ...fields('What the agent asks for', action.arguments),
    ...fields('What your records say', action.facts),
    ...buttons,
    status,
  );
}

async function showPending(token) {
  const bursar = createClient({ url: BURSAR_URL, tenant: BURSAR_TENANT, token });
  const { member, roles } = await bursar.whoAmI();
  const pending = [];
  let cursor;
  do {
    const page = await bursar.listActions({ state: 'pending', cursor });
    pending.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor);
  const mine = pending.filter(
    ({ role, initiator, editors, decided_by }) =>
      roles.includes(role) && ![initiator, ...editors, ...decided_by].includes(member),
  );
  list.replaceChildren(...(mine.length > 0 ? mine.map((action) => card(bursar, action)) : ['Nothing waits for you.']));
}

/** In an app that has supabase-js, use its session's `access_token` instead. */
async function signIn(credentials) {
  const response = await fetch(`${SUPABASE_URL}/auth/v1/token?grant_type=password`, {
    method: 'POST',
    headers: { apikey: SUPABASE_PUBLISHABLE_KEY, 'content-type': 'application/json' },
    body: JSON.stringify(credentials),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.msg ?? `Supabase answered ${response.status}.`);
  return answer.access_token;
}

form.addEventListener('submit', (event) => {
  event.preventDefault();
  notice.textContent = '';
  signIn(Object.fromEntries(new FormData(form)))
    .then(showPending)
    .then(() => (form.hidden = true))
    .catch((error) => showError(error, notice));
});

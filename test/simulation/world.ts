// Applies steps to the rules on an in-memory state, and shows each outcome to the model.
import { Model, PRIVATE } from './model/index.ts';

/** What a new database gives every tenant. */
const PLATFORM = {
  revision: '',
  policyVersion: 1,
  policy: {},
  budgets: [
    {
      tenant_id: '_platform',
      id: 'daily',
      unit: 'usd',
      limit_amount: '1000000000',
      period: 'day',
      match_labels: {},
      each_label: null,
      mode: 'enforce',
      thresholds: [50, 80, 95],
    },
  ],
  destinations: [],
  keys: [],
};

/** Ids follow from the step's number, so a history with some steps taken out still replays. */
function chanceOf({ number }) {
  let made = 0;
  return { newId: (prefix) => `${prefix}_${number}_${made++}`, newSecret: () => `${PRIVATE}${number}` };
}

export class World {
  /** By tenant, table and id. */
  records = new Map();
  #callers = new Map(['admin', 'system'].map((kind) => [kind, { kind }]));

  constructor(rules, seen = new Map()) {
    this.rules = rules;
    this.model = new Model(seen);
  }

  commandOf({ name, tenant, by, input, key }) {
    if (!this.#callers.has(by)) this.#callers.set(by, this.rules.readToken(by).caller);
    const receipt = key && this.rules.receiptFor([name], key, input);
    return { name, tenantId: tenant, caller: this.#callers.get(by), input, receipt };
  }

  /** A step is a command, or `alter`: damage to an action's stored arguments, which no command can do. */
  apply(step, chance = chanceOf(step)) {
    if (!this.records.has(step.tenant)) this.records.set(step.tenant, new Map());
    const tables = this.records.get(step.tenant);
    if (step.name === 'alter') return this.#alter(step, tables.get('payloads'));

    const state = { get: (table, id) => tables.get(table)?.get(id) ?? null };
    const environment = { platform: PLATFORM, nowMs: step.at, ...chance };
    const { result, changes, events, jobs } = this.rules.decide(state, this.commandOf(step), environment);
    for (const [table, changed] of changes) {
      if (!tables.has(table)) tables.set(table, new Map());
      for (const [id, record] of changed) tables.get(table).set(id, record);
    }
    const problem = this.rules.isRefusal(result) ? result.problem : undefined;
    const outcome = { answer: problem ? undefined : result, problem, changes, events, jobs };
    this.model.check(step, outcome);
    return outcome;
  }

  #alter(step, payloads) {
    const stored = payloads.get(`${step.input.action_id}/proposal`);
    const altered = {
      ...stored,
      value: { ...stored.value, arguments: { ...stored.value.arguments, memo: 'altered' } },
    };
    payloads.set(altered.id, altered);
    this.model.noteAltered(step);
    return { altered };
  }

  /** Each step checks the records that it wrote. This finds those that it should have written. */
  checkAll() {
    for (const [tenant, tables] of this.records) this.model.checkRecords(tenant, tables);
  }
}

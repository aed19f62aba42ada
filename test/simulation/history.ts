// Makes a seeded history. It reads the model to aim most commands at live work, and aims the rest anywhere.
import { PRIVATE } from './model/index.ts';
import { isOver } from './model/runs.ts';

const ROLES = {
  ada: ['operator', 'finance'],
  bo: ['finance', 'admin'],
  cy: ['finance', 'support'],
  di: ['finance', 'support', 'operator'],
};
const PEOPLE = Object.keys(ROLES);
const ZONES = ['UTC', 'Europe/Amsterdam', 'Asia/Kolkata', 'America/Havana'];
/** Shortly before a month ends, and before clocks go forward and back. */
const STARTS = ['2027-02-28T22:50Z', '2027-03-27T22:50Z', '2027-10-30T23:50Z', '2027-11-07T03:50Z'].map(Date.parse);
const TOOLS = ['lookup', 'email', 'refund', 'payout'];
const SCHEMAS = ['first', 'second'].map((title) => ({
  title,
  type: 'object',
  properties: { payment: { type: 'string' }, amount: { type: 'integer' }, memo: { type: 'string' } },
}));
/** Two versions of `payout`, the tool that runs in Bursar. */
const CODES = ['first', 'second'].map((hash) => ({
  hash,
  stages: ['mock', 'live'],
  idempotent: true,
  canLookUp: true,
  claimSeconds: 60,
}));
const LIMITS = {
  usd: ['0.02', '0.05', '0.2', '1'],
  risk_points: [10, 40],
  tool_calls: [5, 20],
  tokens: [3000],
  model_calls: [2],
};

/** Mulberry32. */
function randomFrom(seed) {
  let state = Math.imul(seed, 0x9e3779b1);
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** Endless. Each step must be applied to `world` before the next is asked for. */
export function* history(seed, world) {
  const random = randomFrom(seed);
  const odds = (share) => random() < share;
  const pick = (list) => list[Math.floor(random() * list.length)];
  const maybe = (share, value) => (odds(share) ? value : undefined);
  const tenantIds = ['a', 'b', 'c'].slice(0, pick([2, 2, 3])).map((letter) => `${letter}${seed}`);
  // Histories differ in kind: some crowd onto one tool and one payment, where repeats collide.
  const tools = odds(0.5) ? TOOLS : [pick(TOOLS), pick(['refund', 'payout'])];
  const payments = ['p1', 'p2', 'p3', 'p4', 'p5', 'p6'].slice(0, pick([1, 2, 6]));
  const sent = [];
  let [now, number, tenant] = [pick(STARTS), 0, undefined];

  function send(name, by, input) {
    const isKeyed = ['reserve', 'propose', 'claim'].includes(name) ? by !== 'system' : name !== 'tick' && odds(0.2);
    const step = {
      number: ++number,
      at: now,
      tenant: tenant.id,
      name,
      by,
      input,
      key: isKeyed ? `k${number}` : undefined,
    };
    if (name !== 'alter') sent.push(step);
    return step;
  }
  const again = (step, change) => ({ ...step, number: ++number, at: now, ...change });
  const configure = (name, input) => send(name, 'admin', { tenant: tenant.id, ...input });

  const keyOf = (member) => {
    const keys = [...tenant.holders].filter(([, holder]) => holder.kind !== 'run' && holder.member === member);
    return keys.at(-1)[0];
  };
  const as = (member) => (odds(0.03) ? pick(['admin', ...tenant.holders.keys()]) : keyOf(member));
  const claimant = (action) => (action.isHosted && odds(0.95) ? 'system' : as());
  const anyTenant = () => world.model.tenants.get(pick(tenantIds));
  const anyOf = (table) => pick([...(odds(0.2) ? anyTenant() : tenant)[table].values()]);
  const liveRun = () => pick(tenant.openRuns.filter((run) => !isOver(tenant, run)));
  const someRun = () => (odds(0.05) ? anyOf('runs') : liveRun());
  const actionIn = (...states) =>
    odds(0.05) ? anyOf('actions') : pick(tenant.history.filter(({ state }) => states.includes(state)).slice(-4));
  const someArguments = () => ({
    payment: pick(payments),
    amount: odds(0.01) ? 'many' : pick([1, 2, 9]),
    memo: PRIVATE,
  });
  const prepared = (tool, args) => (tool === 'payout' ? { code: CODES[0], arguments: args } : undefined);

  function entryFor(tool) {
    const needsPerson = odds(tool === 'lookup' ? 0.1 : 0.7);
    const rule = {
      name: pick(['small', 'small', 'tiny']),
      when: { amount: { max: pick([1, 2]) } },
      max_per_day: pick([1, 3]),
    };
    return {
      decision: needsPerson ? 'approve' : 'allow',
      role: odds(0.8) ? 'finance' : 'support',
      approvers: needsPerson ? pick([1, 1, 1, 2]) : undefined,
      auto_approve: needsPerson ? maybe(0.4, [rule]) : undefined,
      usd: pick(['0.001', '0.01']),
      risk_points: maybe(0.3, 5),
      unique_by: tool === 'refund' || tool === 'payout' ? ['payment'] : undefined,
      safe_fields: ['amount'],
      schema: SCHEMAS[0],
      stage: odds(0.9) ? 'live' : pick(['mock', 'propose_only']),
      live_for: maybe(0.05, ['operator']),
      idempotent: odds(0.7),
      claim_seconds: pick([30, 600]),
    };
  }
  const putPolicy = (change) => configure('putPolicy', { ...tenant.policy, ...change });
  const putTool = (tool, entry) => {
    const { [tool]: _replaced, ...others } = tenant.policy.tools;
    return putPolicy({ tools: entry ? { ...others, [tool]: entry } : others });
  };
  const newPolicy = () =>
    putPolicy({
      tools: Object.fromEntries(TOOLS.map((tool) => [tool, entryFor(tool)])),
      approval_seconds: pick([60, 900, 86_400]),
      prices: { house: { input: pick(['1', '2']), output: '5' } },
      caps: maybe(0.1, [{ budget: 'run.usd', above_percent: 50, deny_tools: [pick(TOOLS)] }]),
    });

  function putBudget() {
    const unit = pick(['usd', 'usd', ...Object.keys(LIMITS)]);
    return configure('putBudget', {
      name: pick(['team', 'project']),
      unit,
      limit: pick(LIMITS[unit]),
      window: pick(['hour', 'hour', 'day', 'day', 'week', 'month', 'total']),
      match: maybe(0.4, { agent: pick(['billing', 'triage']) }),
      each: maybe(0.4, pick(['user', 'agent'])),
      mode: maybe(0.15, 'observe'),
    });
  }
  function* enrol(member) {
    yield configure('putMember', { member, roles: ROLES[member] });
    yield configure('createKey', { kind: 'member', member });
  }

  function startRun() {
    const parent = odds(0.45) ? someRun() : undefined;
    const run = {
      agent: pick(['billing', 'triage']),
      parent_id: parent?.id,
      tools: maybe(
        0.1,
        TOOLS.filter(() => odds(0.7)),
      ),
    };
    if (odds(0.1)) return send('startRun', keyOf(pick(PEOPLE)), run);
    const limits = {
      usd: pick(['0.03', '0.25', '1', null]),
      tool_calls: pick([4, 40, null]),
      risk_points: pick([10, null, null]),
      active_seconds: pick([120, 3600, null]),
      retries: pick([0, 1, 2, 5]),
    };
    return send('startRun', keyOf(), { ...run, limits, user: parent ? undefined : maybe(0.8, pick(PEOPLE)) });
  }

  function reserve(run) {
    const model = { model: odds(0.9) ? 'house' : 'unpriced', input_tokens: 1000, max_output_tokens: pick([200, 1800]) };
    const size = odds(0.3)
      ? model
      : { usd: pick(['0', '0.00000001', '0.01', '0.01', '0.03']), risk_points: maybe(0.2, 5) };
    return send('reserve', as(), {
      run_id: run.id,
      ...size,
      ttl_seconds: pick([5, 300]),
      operation_id: maybe(0.3, 'op'),
    });
  }

  function endHold({ id, price, state }) {
    const input = { reservation_id: id };
    const usd = pick(['0', '0.005', '0.01', '0.04']);
    if (odds(state === 'unknown' ? 0.4 : 0.03)) {
      const ending = pick([{ state: 'settled', usd }, { state: 'released' }]);
      return send('resolveReservation', as('bo'), { ...input, ...ending, reason: 'Checked.' });
    }
    if (odds(0.5)) return send(pick(['release', 'markUnknown']), as(), input);
    return send('settle', as(), {
      ...input,
      ...(price ? { usage: { input_tokens: 900, output_tokens: pick([100, 2000]) } } : { usd }),
    });
  }

  function propose(run, tool = pick(tools), args = someArguments()) {
    const input = { run_id: run.id, tool, arguments: args, prepared: prepared(tool, args), claim: maybe(0.25, true) };
    return send('propose', odds(0.15) && tenant.runs.has(run.id) ? run.token : as(), input);
  }

  const decide = (action, member = pick(PEOPLE), decision = odds(0.9) ? 'approve' : 'reject') =>
    send('decide', as(member), {
      action_id: action.id,
      decision,
      hash: odds(0.97) ? action.hash : 'other',
      note: PRIVATE,
    });

  function edit(action) {
    const args = { ...someArguments(), ...maybe(0.8, { payment: action.args.payment }) };
    const hash = odds(0.95) ? action.hash : 'other';
    return send('editAction', as(pick(PEOPLE)), {
      action_id: action.id,
      hash,
      arguments: args,
      prepared: prepared(action.tool, args),
    });
  }

  const claim = (action, extra) =>
    send('claim', claimant(action), {
      action_id: action.id,
      ...(action.isHosted && { code: CODES[0], after_attempt: action.attempt - Number(odds(0.05)) }),
      ...extra,
    });

  const OUTCOMES = [
    'succeeded',
    'succeeded',
    'failed',
    'submitted',
    'unknown',
    'unknown',
    'not_executed',
    'not_executed',
  ];
  const report = (action, outcome = pick(OUTCOMES)) =>
    send('reportOutcome', claimant(action), {
      action_id: action.id,
      attempt: Math.max(1, action.attempt + (odds(0.85) ? 0 : pick([-1, -1, 1]))),
      outcome,
      usd: outcome === 'not_executed' ? undefined : maybe(0.3, pick(['0', '0.02'])),
      result: PRIVATE,
      is_lookup: action.isHosted ? maybe(0.2, true) : undefined,
    });

  const resolve = (action, outcome = pick(['succeeded', 'failed'])) =>
    send('resolveAction', as('bo'), { action_id: action.id, outcome, reason: 'Checked.' });

  /** Takes away one thing that the action's claim rests on, claims it, and mostly puts the thing back. */
  function* undermine(action, attempt = () => claim(action)) {
    const { tool, run } = action;
    const entry = tenant.policy.tools[tool];
    const approver = pick(action.approvals)?.name ?? pick(PEOPLE);
    const around = function* (harm, mend) {
      yield harm;
      yield attempt();
      if (mend && odds(0.97)) yield mend();
    };
    const withTool = (change) => around(putTool(tool, change && { ...entry, ...change }), () => putTool(tool, entry));
    const freeze = (name, input) =>
      around(configure(name, { ...input, frozen: true, reason: 'Stop.' }), () =>
        configure(name, { ...input, frozen: false, reason: 'Go.' }),
      );
    const harms = [
      () => withTool(pick([undefined, { decision: 'deny', auto_approve: undefined }])),
      () => withTool({ decision: 'approve', approvers: pick([1, 2]), auto_approve: undefined }),
      () => withTool(pick([{ role: 'support' }, { idempotent: false }])),
      () => withTool({ auto_approve: entry.auto_approve?.map((rule) => ({ ...rule, when: { amount: { max: 0 } } })) }),
      () => withTool({ schema: SCHEMAS[1] }),
      () => withTool(pick([{ stage: entry?.stage === 'live' ? 'mock' : 'live' }, { live_for: ['nobody'] }])),
      () =>
        around(putPolicy({ caps: [{ budget: 'daily', above_percent: 0, deny_tools: [tool] }] }), () =>
          putPolicy({ caps: undefined }),
        ),
      () => freeze('freezeTenant'),
      () => freeze('freezeBudget', { name: pick([...tenant.budgets.keys()]) }),
      () =>
        around(configure('putBudget', { name: 'cut', unit: 'usd', limit: '0', window: 'day' }), () =>
          configure('deleteBudget', { name: 'cut' }),
        ),
      () =>
        around(configure('putMember', { member: approver, roles: [] }), () =>
          configure('putMember', { member: approver, roles: ROLES[approver] }),
        ),
      () => around(send('cancelRun', as(), { run_id: pick(run.lineage).id })),
      () => around(send('alter', 'system', { action_id: action.id })),
      () => [
        claim(
          action,
          pick([{ ineligible: 'Already paid.' }, { stage: 'mock' }, ...(action.isHosted ? [{ code: CODES[1] }] : [])]),
        ),
      ],
      function* () {
        const member = pick([approver, run.user ?? approver]);
        yield configure('removeMember', { member });
        yield attempt();
        yield* enrol(member);
        yield attempt();
      },
      function* () {
        if (action.expires < now + 1_000_000) now = Math.max(now, action.expires - pick([0, 1]));
        yield attempt();
      },
      function* () {
        yield propose(run, tool, action.args);
        yield decide(tenant.history.at(-1), 'cy', 'reject');
        yield attempt();
      },
    ];
    if (entry && tenant.actions.has(action.id)) yield* pick(harms)();
  }

  /** Moves an action on by one step, whatever its state. */
  function advance(action) {
    if (action.state === 'pending') return decide(action);
    if (action.state === 'approved' || (action.state === 'unknown' && odds(0.5))) return claim(action);
    return action.state !== 'executing' && odds(0.3) ? resolve(action) : report(action);
  }

  /** An action is given up as failed and proposed again, and then its provider answers after all. */
  function* secondThoughts(action) {
    yield resolve(action, 'failed');
    yield propose(liveRun() ?? action.run, action.tool, pick([action.args, { ...action.args, amount: 2 }]));
    const repeat = tenant.history.at(-1) ?? action;
    for (let steps = pick([0, 1, 2, 3]); steps > 0; steps--) yield advance(repeat);
    yield report(action, 'succeeded');
    if (repeat.state === 'executing') yield report(repeat, pick(['not_executed', 'unknown']));
    for (let steps = 2; steps > 0; steps--) yield advance(repeat);
  }

  /** The same payment is made again in a new run, and then the provider reverses one of its successes. */
  function* payAgain(action) {
    yield startRun();
    yield propose(tenant.openRuns.at(-1) ?? action.run, action.tool, { ...action.args, amount: pick([1, 2]) });
    const repeat = tenant.history.at(-1) ?? action;
    for (const member of ['cy', 'bo']) if (repeat.state === 'pending') yield decide(repeat, member, 'approve');
    yield claim(repeat);
    yield report(repeat, 'succeeded');
    if (odds(0.5)) yield report(actionIn('succeeded') ?? action, 'failed');
  }

  function* sweep() {
    for (const table of ['runs', 'actions', 'reservations']) {
      const records = [...(world.records.get(tenant.id).get(table)?.values() ?? [])];
      // Some ticks come early, as when another command has moved the deadline.
      const due = records.filter(({ due_at_ms }) => due_at_ms !== null && odds(due_at_ms <= now ? 0.8 : 0.03));
      for (const { id } of due) yield send('tick', 'system', { table, id });
    }
  }

  function jump() {
    const deadline = pick([liveRun()?.deadline, actionIn('executing')?.deadline, actionIn('approved')?.expires]);
    if (odds(0.4) && deadline < now + 3_600_000) now = Math.max(now, deadline - pick([0, 1]));
    else if (odds(0.15)) now += 1_800_000 - (now % 1_800_000) - pick([0, 1]);
    else now += pick([1, 1, 5, 5, 30, 30, 60, 300, 900, odds(0.5) ? 3600 : 86_400]) * 1000;
    return [];
  }

  /** A caller that lost the reply sends the command again, at once or much later. A few change it or the tenant. */
  function resend() {
    const step = odds(0.8) ? pick(sent.slice(-8)) : pick(sent);
    if (odds(0.05) && step.by !== 'system') return [again(step, { tenant: anyTenant().id })];
    return [again(step, step.name === 'reserve' && odds(0.1) && { input: { ...step.input, ttl_seconds: 7 } })];
  }

  function* loseClaim(action) {
    const step = claim(action);
    yield step;
    if (odds(0.2)) {
      yield report(action, pick(['not_executed', 'unknown']));
      yield claim(action);
    }
    yield* odds(0.5) ? undermine(action, () => again(step)) : [again(step)];
  }

  function* hang(action) {
    yield claim(action);
    yield report(action, 'unknown');
    yield* pick([undermine, secondThoughts])(action);
  }

  function* rotateKey() {
    const member = pick([undefined, ...PEOPLE.filter((name) => tenant.members.has(name))]);
    yield configure('revokeKey', { key_id: tenant.holders.get(keyOf(member)).id });
    yield* resend();
    yield configure('createKey', { kind: member ? 'member' : 'service', member });
  }

  function* mend() {
    if (tenant.frozen) yield configure('freezeTenant', { frozen: false, reason: 'Go.' });
    for (const name of tenant.frozenBudgets) yield configure('freezeBudget', { name, frozen: false, reason: 'Go.' });
    if (tenant.budgets.has('cut')) yield configure('deleteBudget', { name: 'cut' });
    for (const member of PEOPLE) {
      const { person, isRevoked } = tenant.holders.get(keyOf(member));
      if (isRevoked || tenant.members.get(member) !== person || person.roles.length === 0) yield* enrol(member);
    }
  }

  const one = (find, act) => () => [find()].flatMap((found) => (found ? [act(found)] : []));
  const many = (find, act) => () => {
    const found = find();
    return found ? act(found) : [];
  };
  const openHold = () => pick([...tenant.reservations.values()].filter((hold) => !hold.isForAction).slice(-3));
  const scenes = [
    [5, () => [startRun()]],
    [1, one(someRun, (run) => send('finishRun', as(), { run_id: run.id, status: pick(['succeeded', 'failed']) }))],
    [1, one(someRun, (run) => send('cancelRun', as(pick([undefined, ...PEOPLE])), { run_id: run.id }))],
    [8, one(someRun, reserve)],
    [8, one(() => (odds(0.15) ? anyOf('reservations') : openHold()), endHold)],
    [18, one(someRun, propose)],
    [14, one(() => actionIn('pending'), decide)],
    [2, one(() => actionIn('pending'), edit)],
    [
      1,
      one(
        () => actionIn('pending', 'approved'),
        ({ id }) => send('cancelAction', as(pick([undefined, ...PEOPLE])), { action_id: id, reason: 'No.' }),
      ),
    ],
    [8, one(() => actionIn('approved'), claim)],
    [18, one(() => actionIn('executing', 'unknown', 'submitted'), advance)],
    [
      2,
      one(
        () => actionIn('succeeded', 'failed'),
        (action) => report(action, pick(['succeeded', 'failed'])),
      ),
    ],
    [1, one(() => anyOf('actions'), claim)],
    [8, many(() => actionIn('approved'), undermine)],
    [4, many(() => actionIn('unknown'), undermine)],
    [2, many(() => actionIn('unknown', 'submitted'), secondThoughts)],
    [3, many(() => actionIn('approved'), loseClaim)],
    [2, many(() => actionIn('succeeded'), payAgain)],
    [3, many(() => actionIn('approved'), hang)],
    [6, resend],
    [4, jump],
    [3, sweep],
    [3, mend],
    [1, () => [newPolicy()]],
    [1, () => [putBudget()]],
    [
      1,
      () => [
        odds(0.5)
          ? configure('deleteBudget', { name: pick(['team', 'project']) })
          : configure('raiseBudget', {
              name: pick(['team', 'project']),
              amount: pick(['0.05', 10]),
              seconds: 60,
              reason: 'Busy.',
            }),
      ],
    ],
    [
      1,
      () =>
        odds(0.5)
          ? rotateKey()
          : [
              send('freezeTenant', pick([keyOf(), liveRun()?.token ?? keyOf()]), {
                tenant: tenant.id,
                frozen: true,
                reason: 'Stop.',
              }),
            ],
    ],
  ].flatMap(([weight, scene]) => Array(weight).fill(scene));

  for (const id of tenantIds) {
    yield {
      number: ++number,
      at: now,
      tenant: id,
      name: 'createTenant',
      by: 'admin',
      input: { id, time_zone: pick(ZONES) },
    };
    tenant = world.model.tenants.get(id);
    yield newPolicy();
    yield configure('createKey', { kind: 'service' });
    for (const member of PEOPLE) yield* enrol(member);
    yield putBudget();
  }
  for (;;) {
    if (odds(0.1)) tenant = anyTenant();
    yield* liveRun() || odds(0.5) ? pick(scenes)() : [startRun()];
  }
}
